package sender

import (
	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// An Uplink holds the sending ends of one party's streams, which share a path.
// A terminal has one to the primary, and a quorum's leader has one to the upstream.
type Uplink struct {
	env   machine.Env
	route wire.Route
	// The pools are separate, because only an answer can free a request.
	requests, answers *queues.Pool
	hop               *queues.Hop
	path              *queues.Path

	ends        container.Table[wire.StreamID, End]
	handshakes  container.Table[wire.StreamID, End] // Those with an open or a close unanswered.
	handshakeAt mono.Time
	sweepAt     mono.Time
	notice      wire.Notice
}

// NewUplink returns an uplink with no streams. The epoch is zero for a terminal.
func NewUplink(env machine.Env, to wire.Audience, epoch wire.Epoch, requests, answers *queues.Pool) *Uplink {
	u := &Uplink{
		env: env, route: wire.Route{Audience: to}, requests: requests, answers: answers,
		hop: queues.NewHop(to, env.Rand, env.Out), handshakeAt: mono.Never,
	}
	u.hop.Epoch, u.hop.Keepalive = epoch, env.Keepalive()
	u.path = u.hop.NewPath(wire.Everyone)
	return u
}

// Stats returns the counts of repairs.
func (u *Uplink) Stats() queues.Stats { return u.path.Stats }

// Bytes returns the memory that the streams' requests and answers take.
func (u *Uplink) Bytes() int { return u.requests.Used() + u.answers.Used() }

// linked returns the end that has this stream and ticket, or nil.
func (u *Uplink) linked(stream wire.StreamID, ticket wire.Ticket) *End {
	if e := u.ends.Get(stream); e != nil && e.Linked() && e.header.Ticket == ticket {
		return e
	}
	return nil
}

// ReceiveSegment passes a segment to its stream, if the ticket is that stream's.
func (u *Uplink) ReceiveSegment(now mono.Time, seg *wire.Segment) {
	if e := u.linked(seg.Stream, seg.Ticket); e != nil {
		e.receive(now, seg)
	}
}

// ReceiveNotice takes an Opened or a Refused.
func (u *Uplink) ReceiveNotice(now mono.Time, kind wire.Kind, n *wire.Notice) {
	e := u.ends.Get(n.Stream)
	switch {
	case e == nil:
	case kind == wire.KindOpened && e.phase == opening:
		e.onOpened(now, n)
	case kind != wire.KindRefused || n.Ticket != e.header.Ticket:
	case e.phase == closing:
		e.onClosed()
	default:
		e.owner.OnRefused(n.Refusal)
	}
}

// Repoll asks at once what a new peer lacks, instead of waiting for timers.
func (u *Uplink) Repoll(now mono.Time) {
	for e := range u.ends.All() {
		if e.Linked() {
			e.link.Repoll()
		} else {
			e.handshakeAt, u.handshakeAt = now, now
		}
	}
}

// RunTimers repeats the opens and closes that are due, and trims idle streams.
func (u *Uplink) RunTimers(now mono.Time) {
	if now >= u.handshakeAt {
		u.handshakeAt = mono.Never
		for e := range u.handshakes.All() {
			e.sendHandshake(now)
		}
	}
	// The sweep needs no timer of its own, because keepalives bring us here often enough.
	if now >= u.sweepAt {
		u.sweepAt = now.Add(u.hop.Keepalive)
		for e := range u.ends.All() {
			e.sweep()
		}
	}
}

// Flush sends what it can, and returns when RunTimers and Flush must next be called.
func (u *Uplink) Flush(now mono.Time) mono.Time { return min(u.hop.Flush(now), u.handshakeAt) }

func (u *Uplink) sendNotice(kind wire.Kind, n wire.Notice) {
	u.notice = n
	u.notice.Epoch, u.notice.Return = u.hop.Epoch, u.env.Self.Address()
	u.env.Send(u.route, kind, &u.notice)
}
