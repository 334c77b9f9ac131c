package sim

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/fixvenue"
	"github.com/understudy-ha/understudy/internal/fixwire"
	"github.com/understudy-ha/understudy/internal/machine/fix"
	"github.com/understudy-ha/understudy/internal/mono"
)

// A venueConn is a TCP connection from one process of a node to the venue.
type venueConn struct {
	fixvenue.Conn
	node *nodeParty
	run  int
	id   fix.ConnectionID

	silent          bool      // Nothing more gets through, either way, and neither end is told.
	heard           mono.Time // The venue last had bytes from it then.
	atVenue, atNode mono.Time // The last of what is on its way arrives then.
	inbox           []func(now mono.Time)
}

// inOrder calls do after a delay, and after all that was sent the same way before.
func (m *market) inOrder(last *mono.Time, do func()) {
	*last = max(*last, m.w.now.Add(m.w.upTo(2*m.w.plan.delay)))
	m.w.schedule(event{at: *last, do: do})
}

func (m *market) toNode(c *venueConn, do func(now mono.Time)) {
	m.inOrder(&c.atNode, func() {
		if !c.silent && c.node.run == c.run {
			c.inbox = append(c.inbox, do)
			c.node.kick()
		}
	})
}

func (m *market) toVenue(c *venueConn, do func()) {
	m.inOrder(&c.atVenue, func() {
		if !c.silent {
			do()
			m.flush()
		}
	})
}

// flush sends what the venue has for each connection, in pieces that ignore the messages' bounds.
func (m *market) flush() {
	m.conns = slices.DeleteFunc(m.conns, func(c *venueConn) bool {
		machine := c.node.fix
		for piece := range slices.Chunk(c.Out, pick(m.w, 50, 1<<16)) {
			m.toNode(c, func(now mono.Time) { machine.Received(now, c.id, piece) })
		}
		c.Out = nil
		if c.Closed {
			m.toNode(c, func(now mono.Time) { machine.Closed(now, c.id, io.EOF) })
		}
		return c.Closed
	})
}

// crash ends every connection. The venue keeps its numbers and messages.
func (m *market) crash() {
	m.w.logf("the venue restarts")
	m.w.mark("venue restarted")
	m.downTo = m.wall().Add(m.w.upTo(20 * time.Millisecond))
	for _, c := range m.conns {
		m.venue.Close(&c.Conn)
	}
	m.flush()
}

// readVenue gives a node's machine what its connection has brought.
func (n *nodeParty) readVenue(now mono.Time) {
	if c := n.conn; c != nil {
		for _, do := range c.inbox {
			do(now)
		}
		c.inbox = nil
	}
}

// writeVenue does what a driver must after each turn.
func (n *nodeParty) writeVenue() {
	m, c := n.w.market, n.conn
	if out := n.fix.TakeOutput(nil); len(out) > 0 {
		n.w.logf("%s writes %.300q", n.name, bytes.ReplaceAll(out, []byte{1}, []byte("|")))
		if bytes.Contains(out, []byte("\x0197=Y")) {
			n.w.mark("order resent with PossResend")
		}
		m.checkSlots(n, out)
		m.toVenue(c, func() {
			c.heard = n.w.now
			if err := m.venue.Receive(m.wall(), &c.Conn, out); err != nil {
				n.w.fail("%s broke the venue's protocol: %v", n.name, err)
			}
			m.checkVenue()
		})
	}
	if n.machine.Primary() && !n.fix.Condition().Open {
		m.closedAt = n.w.now
	}
	id, _ := n.fix.Connection()
	if c != nil && c.id != id {
		n.w.logf("%s hangs up: %s", n.name, n.fix.Condition().Failure)
		n.hangUp(false)
	}
	if id == 0 || n.conn != nil {
		return
	}
	c = &venueConn{node: n, run: n.run, id: id, heard: n.w.now}
	n.conn = c
	if m.wall().Before(m.downTo) || m.barred == n {
		m.toNode(c, func(now mono.Time) { n.fix.Closed(now, id, errors.New("connection refused")) })
		return
	}
	m.conns = append(m.conns, c)
	m.toNode(c, func(now mono.Time) { n.fix.Connected(now, id) })
}

// checkSlots lets no number carry two orders, whether or not they reach the venue.
// Otherwise the facts about that slot would contradict each other.
func (m *market) checkSlots(n *nodeParty, out []byte) {
	framer, period := fixwire.NewFramer("FIX.4.4", "VENUE", "GATEWAY"), n.fix.Status().Period
	for len(out) > 0 {
		var message fixwire.Message
		size, err := framer.Cut(out, &message)
		if size == 0 || message.Malformed {
			m.w.fail("%s wrote what is no whole message: %v", n.name, err)
		}
		out = out[size:]
		if !message.Is(fixwire.NewOrder) {
			continue
		}
		slot := fmt.Sprint(period, ".", message.Number)
		if m.slots[slot] {
			m.w.fail("%s wrote a second order at %s", n.name, slot)
		}
		m.slots[slot] = true
	}
}

// hangUp ends the node's connection. Without power the venue is not told. A reset may
// overtake the bytes that it has yet to read.
func (n *nodeParty) hangUp(power bool) {
	c, m := n.conn, n.w.market
	if c == nil {
		return
	}
	n.conn = nil
	switch {
	case power:
		c.silent = true
	case n.w.chance(0.5) && !c.silent:
		m.venue.Close(&c.Conn)
	default:
		m.toVenue(c, func() { m.venue.Close(&c.Conn) })
	}
}
