package fix

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"time"

	tag "github.com/understudy-ha/understudy/fix"
	"github.com/understudy-ha/understudy/internal/fixwire"
	"github.com/understudy-ha/understudy/internal/mono"
)

// A state is how far a connection has come. They follow each other in this order.
type state int

const (
	down       state = iota
	dialing          // The driver is making the connection.
	loggingOn        // The Logon awaits its answer.
	asking           // The venue has yet to show which number it expects.
	skipping         // The GapFill awaits the echo that proves it.
	fetching         // Some of the venue's messages are missing.
	open             // Orders flow.
	loggingOut       // The Logout awaits its answer.
)

// logoutWait bounds the silence before a Logout's answer, for which the next holder waits
// too. A venue that is still working through our orders gets up to connector.timeout.
const logoutWait = time.Second

// A ConnectionID tells one connection from the next. Zero stands for none.
type ConnectionID uint64

// session is the state that outlives a connection.
type session struct {
	framer *fixwire.Framer
	out    []byte
	fields []byte

	connection
	lastID ConnectionID
	plan
}

// A connection is one attempt to hold the session.
type connection struct {
	id    ConnectionID
	state state
	in    []byte // It is the start of a message that is not yet whole.

	next      number // Our next message has this number.
	proved    number // The venue has consumed this one. It is zero until the first echo.
	tested    number // The last TestRequest had this one.
	announced number // Each of the connection's slots below it has been announced.
	nonce     []byte // It starts each TestReqID, so that no echo can be an old one.
	expected  number // The venue's next message has this number, unless it is a replay.

	since, sentAt, heardAt, testedAt mono.Time
	probed                           bool // A TestRequest has gone since the venue was last heard.

	heldAt  mono.Time // An echo has shown that we still held the session then.
	doubted bool      // A read waits for the next echo.

	handshake
}

// Connection returns the connection that the driver should have, and where it leads.
func (m *Machine) Connection() (id ConnectionID, address string) { return m.id, m.address() }

// TakeOutput adds to b what must be written to the driver's present connection.
func (m *Machine) TakeOutput(b []byte) []byte {
	b = append(b, m.out...)
	m.out = m.out[:0]
	return b
}

// Closed tells the machine that a connection has ended, or could not be made.
func (m *Machine) Closed(now mono.Time, id ConnectionID, cause error) {
	if id != m.id {
		return
	}
	m.setTime(now)
	switch m.state {
	case dialing:
		m.drop(fmt.Errorf("cannot connect: %w", cause))
	case loggingOn:
		m.drop(errors.New("the venue closed the connection without answering the Logon: another may hold the session, or the CompIDs are wrong"))
	default:
		m.drop(fmt.Errorf("the connection ended: %w", cause))
	}
}

// Received takes bytes from a connection.
func (m *Machine) Received(now mono.Time, id ConnectionID, b []byte) {
	if id != m.id {
		return
	}
	m.setTime(now)
	m.heardAt, m.probed = now, false
	if len(m.in) > 0 {
		m.in = append(m.in, b...)
		b = m.in
	}
	for {
		size, err := m.framer.Cut(b, &m.message)
		if size > 0 {
			err = m.onMessage(&m.message)
		}
		if err != nil {
			m.drop(err)
		}
		if id != m.id {
			return
		}
		if size == 0 {
			m.in = append(m.in[:0], b...)
			return
		}
		b = b[size:]
	}
}

// onMessage returns an error for whatever the session does not expect. Starting afresh
// with a Logon is the one way to recover.
func (m *Machine) onMessage(msg *fixwire.Message) error {
	m.counts.Received++
	if m.state == loggingOn {
		return m.onLogonAnswer(msg)
	}
	if m.state == fetching && msg.PossDup {
		m.since = m.now // A long replay is no silence.
	}
	if !msg.PossDup {
		if msg.Number != m.expected {
			return fmt.Errorf("the venue sent its message %d in place of %d", msg.Number, m.expected)
		}
		m.expected++
	}
	if msg.Is(fixwire.SequenceReset) {
		return m.onSequenceReset(msg)
	}
	if msg.Number >= m.expected {
		return fmt.Errorf("the venue replayed its message %d, which it has not yet sent", msg.Number)
	}
	m.keepInbound(msg)
	if msg.PossDup {
		return nil
	}
	switch string(msg.Type) {
	case fixwire.Heartbeat:
		m.onEcho(msg.Get(fixwire.TestReqID))
	case fixwire.TestRequest:
		m.send(fixwire.Heartbeat, tag.Append(m.fields[:0], fixwire.TestReqID, msg.Get(fixwire.TestReqID)))
	case fixwire.ResendRequest:
		return m.onResendRequest(msg)
	case fixwire.Logout:
		return m.onLogout(msg)
	case fixwire.Logon:
		return errors.New("the venue sent a second Logon")
	}
	return nil
}

func (m *Machine) keepInbound(msg *fixwire.Message) {
	r := record{sort: factInbound, number: msg.Number, message: msg.Raw, detail: m.rejectedID(msg)}
	fact := m.encode(&r)
	if r.detail != nil {
		_ = msg.Parse(r.named()) // It has been read once, and has gained only a sound field.
	}
	if !m.log.addInbound(m.book, msg, fact) {
		return
	}
	if fixwire.IsAdministrative(msg.Type) {
		// The venue would not replay it, so its loss would show as a gap in every feed.
		m.node.Facts.Announce(m.now, fact)
	} else {
		m.node.Facts.Record(m.now, fact)
	}
	m.log.trimToSize()
	if m.state >= open {
		m.matchReply(msg)
	}
}

func (m *Machine) onSequenceReset(msg *fixwire.Message) error {
	end := fixwire.ParseNumber(msg.Get(fixwire.NewSeqNo))
	if end <= msg.Number {
		return fmt.Errorf("the venue's SequenceReset goes back from %d to %d", msg.Number, end)
	}
	if msg.PossDup {
		end = min(end, m.fetchingThrough+1) // It says nothing of messages that we have not asked for.
	} else {
		m.expected = end
	}
	if end > msg.Number {
		m.note(record{sort: factGapFill, number: msg.Number, end: end, message: msg.Raw})
	}
	return nil
}

func (m *Machine) onLogout(msg *fixwire.Message) error {
	if m.state != loggingOut {
		m.send(fixwire.Logout, nil)
		return fmt.Errorf("the venue logged out: %.200q", msg.Get(tag.Text))
	}
	// The next holder would count the slot of the venue's next number as consumed, if it lacked it.
	m.announceEmpty(m.next + 1)
	m.drop(nil)
	return nil
}

// send writes a message that has no slot. That is always allowed.
func (m *Machine) send(msgType string, fields []byte) {
	at := m.next
	m.note(record{sort: factSent, number: at, message: m.write(msgType, fields)})
}

// write returns the whole message, which is valid until the next.
func (m *Machine) write(msgType string, fields []byte) []byte {
	start := len(m.out)
	m.out = m.framer.Append(m.out, msgType, m.next, m.wall, fields)
	m.next++
	m.sentAt = m.now
	m.spend()
	return m.out[start:]
}

// test asks for the echo that alone proves that the venue has consumed a number.
func (m *Machine) test() {
	m.tested, m.testedAt, m.doubted = m.next, m.now, false
	var id [48]byte
	m.fields = tag.Append(m.fields[:0], fixwire.TestReqID, strconv.AppendUint(append(id[:0], m.nonce...), uint64(m.next), 10))
	m.send(fixwire.TestRequest, m.fields)
}

func (m *Machine) onEcho(id []byte) {
	rest, ours := bytes.CutPrefix(id, m.nonce)
	at := fixwire.ParseNumber(rest)
	if !ours || at <= m.proved || at >= m.next {
		return
	}
	switch {
	case m.state == asking && m.resumed == 0:
		m.skipFrom(m.logon)
	case m.state == skipping && at >= m.first:
		m.prove(at)
		m.onSkipped()
	case m.proved != 0:
		m.prove(at)
	}
}

func (m *Machine) prove(at number) {
	m.proved = at
	if at == m.tested {
		m.heldAt = m.testedAt
	}
	m.announce(m.numbers.encode(factProved, m.book.period, at))
}

// limit is the first number that may not be announced. The next holder skips past it.
func (m *Machine) limit() number { return m.proved + m.window }

// announceEmpty announces the slots below end that have had no order, as far as the window allows.
func (m *Machine) announceEmpty(end number) {
	for m.proved != 0 && m.announced < min(end, m.limit()) {
		m.announce(m.numbers.encodeRun(m.book.period, run{first: m.announced, end: m.announced + 1}))
		m.announced++
	}
}

// tendSession starts, keeps and ends connections, and returns when it must next be called.
func (m *Machine) tendSession() mono.Time {
	wanted := m.wanted()
	switch {
	case m.state == down && wanted:
		return m.dial()
	case m.state == down:
		return mono.Never
	case !wanted && m.state < fetching:
		m.out = m.out[:0] // A Logon that has not left may be for a period that is over.
		m.drop(nil)
		return m.now
	case !wanted && m.state != loggingOut:
		m.state, m.since = loggingOut, m.now
		m.send(fixwire.Logout, nil)
	}
	return m.carryOn()
}

// carryOn takes a connection a step further, and returns when it must next be called.
func (m *Machine) carryOn() mono.Time {
	if m.state == asking {
		m.ask()
	}
	if m.state == fetching {
		m.fetch()
	}
	if err := m.checkTimers(); err != nil {
		m.drop(err)
		return m.now
	}
	m.announceEmpty(m.next)
	return mono.Never // The sweep comes often enough for the timers.
}

func (m *Machine) checkTimers() error {
	beat, waited, silence := m.cfg.Heartbeat, m.now.Sub(m.since), m.now.Sub(m.heardAt)
	switch {
	case m.state == loggingOut && (min(waited, silence) > logoutWait || waited > m.env.Config.Connector.Timeout):
		return errors.New("the venue did not answer the Logout")
	case m.state < open && waited > m.env.Config.Connector.Timeout:
		return fmt.Errorf("the venue did not answer within connector.timeout while %s", m.state)
	case m.state < fetching || m.state == loggingOut:
	case m.numbering.proved >= m.next:
		return errors.New("the other node has held the session since this connection began")
	case m.state == open && silence > 3*beat: // A venue that searches its store for a replay sends nothing.
		return fmt.Errorf("the venue has been silent for %v", silence.Round(time.Second))
	case silence > beat+beat/2 && !m.probed:
		m.probed = true
		m.test()
	case m.proved < m.tested && m.now.Sub(m.testedAt) > beat:
		m.test() // Without an echo the window would stay shut.
	case m.doubted && m.proved == m.tested && m.now.Sub(m.testedAt) > min(beat, time.Second)/4:
		m.test()
	case m.now.Sub(m.sentAt) >= beat-2*sweepEvery:
		m.send(fixwire.Heartbeat, nil)
	}
	return nil
}

// drop ends the connection. The cause is nil if all that it wrote has been answered.
func (m *Machine) drop(cause error) {
	if cause != nil && m.proved != 0 {
		m.announceEmpty(m.next + 1)
		m.announce(m.numbers.encode(factBroke, m.book.period, m.next))
	}
	if m.state >= skipping {
		m.used = max(m.used, m.next)
	}
	m.onDropped(cause)
	m.connection = connection{in: m.in[:0], since: m.now}
	m.closeLanes()
}

func (s state) String() string {
	return [...]string{"down", "connecting", "logging on", "agreeing on numbers", "agreeing on numbers", "fetching reports", "open", "logging out"}[s]
}
