// Package sender is the state machine of a process that sends requests. It is
// the end that keeps streams going: nodes and the upstream only react.
//
// A [Machine] is a terminal, and a [Stream] is what its caller holds. Beneath them,
// an [Uplink] and its [End]s open, carry and close streams. A quorum's leader uses
// those two to send to the upstream.
package sender

import (
	"math"
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

const (
	// epochHold is how long after hearing one primary we ignore an older one,
	// whose receipts would only mislead. It is not for good: epochs start again
	// if the whole cluster does.
	epochHold = 100 * time.Millisecond
	// primaryHold is how long a primary counts as there after it was heard.
	primaryHold = time.Second
)

var toNodes = wire.Route{Audience: wire.Requests}

// A Machine is all of one terminal's streams.
type Machine struct {
	env    machine.Env
	finder Finder
	uplink *Uplink

	changed   container.FIFO[*Stream]
	recountAt mono.Time
	issuer    uint64 // The last ticket had this incarnation.

	epoch      wire.Epoch
	announced  wire.Epoch // The last beacon had this one.
	epochUntil mono.Time
	heardUntil mono.Time // Until then, some primary counts as heard.
	upstream   bool      // The last beacon said that the upstream answers.

	voucher wire.Voucher // It is for the issuer, if that is a quorum.

	frame  wire.Frame
	notice wire.Notice
	head   []byte

	clocks clocks
}

// New returns a terminal with no streams.
func New(env machine.Env, finder Finder) *Machine {
	requests := queues.NewPool(math.MaxInt / 4) // The windows bound these.
	answers := queues.NewPool(env.Config.Limits.QueueBytes)
	return &Machine{env: env, finder: finder, uplink: NewUplink(env, wire.Requests, 0, requests, answers)}
}

// Idle reports whether a request would go out by itself, with no others to
// share a datagram with.
func (m *Machine) Idle() bool { return m.uplink.path.Idle() }

// Closing reports whether any open or close still awaits its answer.
func (m *Machine) Closing() bool { return m.uplink.handshakes.Len() > 0 }

// Reach reports whether a primary has been heard lately, and whether the
// upstream answers it.
func (m *Machine) Reach(now mono.Time) (primary, upstream bool) {
	primary = now < m.heardUntil
	return primary, primary && m.upstream
}

// Stats returns the counts of repairs.
func (m *Machine) Stats() queues.Stats { return m.uplink.Stats() }

// Receive implements machine.Machine.
func (m *Machine) Receive(now mono.Time, d *wire.Datagram) {
	if d.Audience != wire.Responses {
		return
	}
	for kind, body, ok := d.Records.Next(); ok; kind, body, ok = d.Records.Next() {
		switch kind {
		case wire.KindFrame:
			m.onFrame(now, body)
		case wire.KindRecount:
			m.uplink.Recount()
		case wire.KindOpened, wire.KindRefused:
			if m.notice.Decode(body) {
				m.onNotice(now, kind, &m.notice)
			}
		case wire.KindRollCall:
			m.onRollCall(now, body)
		case wire.KindBeacon:
			var b wire.Beacon
			if b.Decode(body) {
				m.onBeacon(now, d.Sender, b)
			}
		case wire.KindVoucher:
			var v wire.Voucher
			if v.Decode(body) && v.Quorum == m.issuer {
				m.voucher = v
			}
		case wire.KindRevoked:
			m.onRevoked()
		case wire.KindRoster:
			m.finder.onRoster(m, now, d.Sender, body)
		default:
		}
	}
}

func (m *Machine) onFrame(now mono.Time, body []byte) {
	if f := &m.frame; f.Decode(body) && !m.stale(now, f.Epoch) {
		m.follow(now, f.Epoch)
		m.uplink.ReceiveFrame(now, f)
	}
}

func (m *Machine) onNotice(now mono.Time, kind wire.Kind, n *wire.Notice) {
	e := m.uplink.ends.Get(n.Stream)
	switch {
	case e == nil && kind == wire.KindOpened:
		// This answers an open that we have given up. The stream would hold a place until it expired.
		m.uplink.sendNotice(wire.KindClose, *n)
	case e == nil:
	case e.phase == opening && kind == wire.KindOpened:
		if !m.stale(now, n.Epoch) {
			m.follow(now, n.Epoch)
			m.clocks.observe(now, n.Clock)
		}
		m.upstream, m.issuer = true, n.Ticket.Incarnation
	case kind == wire.KindRefused && n.Refusal == wire.RefusedUnknown && e.Linked() && n.Ticket == e.header.Ticket && now >= m.recountAt:
		// If the upstream restarted, find the other dead streams before they are used.
		m.recountAt = now.Add(primaryHold)
		m.uplink.hurryCensus()
	}
	m.uplink.ReceiveNotice(now, kind, n)
}

// A beacon may be a recording, so it prompts a check and settles nothing.
func (m *Machine) onBeacon(now mono.Time, from wire.Sender, b wire.Beacon) {
	if m.stale(now, b.Epoch) {
		return
	}
	m.clocks.observe(now, b.Clock)
	redirected := m.finder.onBeacon(m, from)
	if redirected || b.Epoch != m.epoch && b.Epoch != m.announced {
		m.uplink.repoll()
	} else if b.Upstream && !m.upstream {
		m.uplink.Prompt()
	}
	m.heardUntil, m.upstream, m.announced = now.Add(primaryHold), b.Upstream, b.Epoch
}

func (m *Machine) stale(now mono.Time, e wire.Epoch) bool { return e < m.epoch && now < m.epochUntil }

func (m *Machine) follow(now mono.Time, e wire.Epoch) {
	if e != m.epoch && m.epoch != 0 {
		m.uplink.repoll()
	}
	m.epoch, m.epochUntil, m.heardUntil = e, now.Add(epochHold), now.Add(primaryHold)
}

// Advance implements machine.Machine.
func (m *Machine) Advance(now mono.Time) mono.Time {
	m.uplink.handshakes.Flush(now) // A close that is given up changes its stream.
	for m.changed.Len() > 0 {
		s := m.changed.Pop()
		s.isChanged = false
		s.onChange()
	}
	return min(m.finder.search(m, now), m.uplink.Flush(now))
}
