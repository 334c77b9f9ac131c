// Package relay is a node's data path: requests from terminals to the upstream,
// and answers back. A backup runs the same relay with its output muted.
//
// All that it holds is a cache. It takes a stream up from any segment, never
// judges a ticket, and may forget a stream at any time.
package relay

import (
	"cmp"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// Options say how a relay checks requests.
type Options struct {
	Policy    Policy    // Nil means ForUpstream.
	Processor Processor // Nil passes every request.
	Sink      Sink      // Nil if the relay itself forwards to the upstream.
}

// A Relay is the state of every stream that a node knows.
type Relay struct {
	// OnKeyed, if set, is shown each request with an idempotency key as it arrives, in either role.
	OnKeyed KeyedFunc

	env  machine.Env
	opts Options

	// The pools are separate, because only an answer can free a request.
	requests, answers *queues.Pool
	front, back       *queues.Hop // They lead to the terminals, and to the upstream.
	upstream          *queues.Path

	streams   container.Table[wire.StreamID, stream]
	terminals container.Table[wire.Address, terminal]
	sweepAt   mono.Time
	counts    Counts
	observer

	settings   *settings.Snapshot
	hold       bool
	promoted   bool // It became primary since the last Advance.
	admissions container.Table[string, admission]
	busy       container.FIFO[*admission] // The admissions at which streams wait.

	segment wire.Segment
	notice  wire.Notice
	request wire.Request
	head    []byte
}

// New returns a backup's relay.
func New(env machine.Env, opts Options) *Relay {
	opts.Policy = cmp.Or[Policy](opts.Policy, ForUpstream{})
	half := env.Config.Limits.QueueBytes / 2
	r := &Relay{
		env: env, opts: opts, settings: noSettings,
		requests: queues.NewPool(half), answers: queues.NewPool(half),
		front: queues.NewHop(wire.Responses, env.Rand, env.Out),
		back:  queues.NewHop(wire.Forwards, env.Rand, env.Out),
	}
	r.upstream = r.back.NewPath(wire.Everyone)
	r.SetEpoch(0)
	return r
}

// SetEpoch makes the relay the primary of epoch e, or a backup if e is zero. A
// new primary forwards its sent queues, in order, and then what comes.
func (r *Relay) SetEpoch(e wire.Epoch) {
	r.front.Epoch, r.back.Epoch = e, e
	r.front.Muted, r.back.Muted = e == 0, e == 0 || r.opts.Sink != nil
	if e == 0 {
		return
	}
	for s := range r.streams.All() {
		s.answers.DropAhead() // A connector has none of what another left unfinished.
		s.front.Restart()
		s.back.Restart()
	}
	r.promoted = true
}

func (r *Relay) primary() bool { return r.front.Epoch != 0 }

// Record takes one record from a terminal, the upstream or the other node.
func (r *Relay) Record(now mono.Time, h *wire.Header, kind wire.Kind, body []byte) {
	switch kind {
	case wire.KindSegment:
		if !r.segment.Decode(body) {
			r.counts.Malformed++
			return
		}
		r.onSegment(now, h, &r.segment)
	case wire.KindOpen, wire.KindOpened, wire.KindClose, wire.KindRefused:
		if !r.notice.Decode(body) {
			r.counts.Malformed++
			return
		}
		r.onNotice(h, kind, &r.notice)
	case wire.KindRollCall, wire.KindRollCallReply:
		r.onRollCall(h, kind, body)
	default:
	}
}

func (r *Relay) onSegment(now mono.Time, h *wire.Header, seg *wire.Segment) {
	s := r.streams.Get(seg.Stream)
	if s == nil && h.Audience == wire.Requests {
		s = r.adopt(h, seg)
	}
	if s == nil || s.header.Ticket != seg.Ticket {
		return
	}
	acked := s.acknowledge(now, seg.Acked)
	switch h.Audience {
	case wire.Requests:
		r.onRequest(now, s, seg, acked)
	case wire.Confirms:
		s.back.Receive(now, seg)
		r.confirm(now, s)
		if r.holding(s) {
			r.forward(now, s)
		}
	case wire.Responses:
		if !r.primary() {
			s.answers.Store(seg)
			r.confirm(now, s)
		}
	default:
	}
	r.observe(now, s)
}

func (r *Relay) onRequest(now mono.Time, s *stream, seg *wire.Segment, acked bool) {
	before := s.requests.Have()
	s.heard = now
	s.header.Round = max(s.header.Round, seg.Round)
	s.front.Receive(now, seg)
	s.terminal.Requests += uint64(s.requests.Have() - before)
	r.showKeyed(now, s, before)
	r.forward(now, s)
	if r.holding(s) && len(seg.Data) > 0 {
		s.front.SendReceipt() // No outcome will carry the receipt soon.
	}

	// Only terminals keep a stream going, so their checks are passed on.
	// So is the news that they live, even while all their data is held or refused.
	empty, overdue := len(seg.Data) == 0, now.Sub(s.back.LastSent()) > r.env.Keepalive()
	switch {
	case seg.Poll && (empty || overdue):
		s.back.Poll()
	case overdue, empty && acked:
		s.back.SendReceipt()
	case acked:
		s.back.SendReceiptSoon(now)
	}
}

// confirm moves the requests whose outcomes are now whole to the confirmed queue.
func (r *Relay) confirm(now mono.Time, s *stream) {
	if s.scanned == s.answers.Have() {
		return
	}
	for s.scanned < s.answers.Have() {
		s.scanned++
		if wire.IsOutcome(s.answers.Item(s.scanned)) {
			s.confirmed++
			r.counts.Confirmed++
		}
	}
	s.requests.Free(s.confirmed)
	s.back.Freed(now)
	s.front.Offer(s.scanned)
}

func (r *Relay) onNotice(h *wire.Header, kind wire.Kind, n *wire.Notice) {
	route := wire.Route{Audience: wire.Forwards}
	if kind == wire.KindOpen || kind == wire.KindClose {
		n.Return, n.Terminal = h.Sender.Address(), []byte(h.Terminal.Name)
	} else {
		route.Audience = wire.Responses
	}
	if s := r.streams.Get(n.Stream); s != nil && s.header.Ticket == n.Ticket && (kind == wire.KindClose || kind == wire.KindRefused) {
		n.Return = s.terminal.address
		r.evict(s)
	}
	if !r.primary() || h.Audience == wire.Responses || n.Return == wire.Everyone {
		return
	}
	if route.Audience == wire.Responses {
		route.To = n.Return
	}
	n.Epoch = r.front.Epoch
	r.env.Send(route, kind, n)
}

// Advance sends what it can, and returns when it must next be called.
func (r *Relay) Advance(now mono.Time) mono.Time {
	if now >= r.sweepAt {
		r.sweep(now)
	}
	if r.promoted {
		r.promoted = false
		r.reconsider(now)
	}
	return min(r.release(now), r.back.Flush(now), r.front.Flush(now), r.sweepAt)
}
