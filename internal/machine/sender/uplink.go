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

	// returnTo goes in each segment. It is zero for a terminal, whose node fills it in.
	returnTo wire.Address

	ends       container.Table[wire.StreamID, End]
	handshakes *queues.Repeater // It repeats opens and closes.
	keepalive

	segment wire.Segment
	notice  wire.Notice
}

// NewUplink returns an uplink with no streams. The epoch is zero for a terminal.
func NewUplink(env machine.Env, to wire.Audience, epoch wire.Epoch, requests, answers *queues.Pool) *Uplink {
	u := &Uplink{
		env: env, route: wire.Route{Audience: to}, requests: requests, answers: answers,
		hop: queues.NewHop(to, env.Rand, env.Out),
	}
	u.hop.Epoch, u.hop.Keepalive = epoch, env.Keepalive()
	u.path = u.hop.NewPath(wire.Everyone)
	u.handshakes = u.path.NewRepeater()
	if to == wire.Forwards {
		u.returnTo = env.Self.Address()
	}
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

// ReceiveFrame passes each segment of a frame to its stream, if the ticket is that stream's.
func (u *Uplink) ReceiveFrame(now mono.Time, f *wire.Frame) {
	if u.path.Receive(now, f) {
		u.hurryCensus() // The new peer may not know the idle streams either.
	}
	for seg := &u.segment; f.Next(seg); {
		if e := u.linked(seg.Stream, seg.Ticket); e != nil {
			e.receive(now, seg)
		}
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

// repoll asks at once what a new peer lacks, instead of waiting for timers.
func (u *Uplink) repoll() {
	u.path.Repoll()
	u.handshakes.Hurry()
}

// Prompt ends the backoff, for when the upstream answers again.
func (u *Uplink) Prompt() {
	u.path.Poll()
	u.path.Check()
	u.handshakes.Hurry()
}

// Flush sends what is due, and returns when it must next be called.
func (u *Uplink) Flush(now mono.Time) mono.Time {
	return min(u.handshakes.Flush(now), u.keepAlive(now), u.hop.Flush(now))
}

func (u *Uplink) sendNotice(kind wire.Kind, n wire.Notice) {
	u.notice = n
	u.notice.Epoch, u.notice.Return = u.hop.Epoch, u.env.Self.Address()
	u.env.Send(u.route, kind, &u.notice)
}
