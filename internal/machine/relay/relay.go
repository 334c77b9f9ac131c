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
	Sink      Sink      // Nil means the relay's own hop to the upstream.
}

// A Relay is the state of every stream that a node knows.
type Relay struct {
	// OnKeyed, if set, is shown each request with an idempotency key as it arrives, in either role.
	OnKeyed KeyedFunc
	// OnRollCallReply, if set, is shown each reply to a roll call, in either role.
	OnRollCallReply func(mono.Time, *wire.RollCall)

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
	busy       container.FIFO[*admission] // Streams wait at these admissions.

	frame   wire.Frame
	segment wire.Segment
	notice  wire.Notice
	census  wire.Census
	request wire.Request
	head    []byte
}

// New returns a backup's relay.
func New(env machine.Env, opts Options) *Relay {
	opts.Policy = cmp.Or[Policy](opts.Policy, ForUpstream{})
	opts.Sink = cmp.Or[Sink](opts.Sink, ownHop{})
	half := env.Config.Limits.QueueBytes / 2
	r := &Relay{
		env: env, opts: opts, settings: noSettings,
		requests: queues.NewSharedPool(half), answers: queues.NewSharedPool(half),
		front: queues.NewHop(wire.Responses, env.Rand, env.Out),
		back:  queues.NewHop(wire.Forwards, env.Rand, env.Out),
	}
	r.front.Join(r.back)
	r.upstream = r.back.NewPath(wire.Everyone)
	r.SetEpoch(0)
	return r
}

// SetEpoch makes the relay the primary of epoch e, or a backup if e is zero. A
// new primary forwards its sent queues, in order, and then what comes.
func (r *Relay) SetEpoch(e wire.Epoch) {
	r.front.Epoch, r.back.Epoch = e, e
	r.front.Muted, r.back.Muted = e == 0, e == 0 || !r.opts.Sink.UsesHop()
	r.upstream.Restart()
	for t := range r.terminals.All() {
		t.path.Restart()
	}
	for s := range r.streams.All() {
		s.front.Restart()
		s.back.Restart()
		if e != 0 {
			s.answers.DropAhead() // A connector has none of what another left unfinished.
		}
	}
	if e == 0 {
		return
	}
	// Our peers learn from any frame that we are new, and then ask what we lack.
	r.upstream.Poll()
	r.pollTerminals()
	r.promoted = true
}

// maxIdlePolls keeps a crowd of idle terminals from delaying those that wait.
const maxIdlePolls = 32

// pollTerminals polls a few terminals, and every one that has something in our queues.
// The rest are left to the beacons, which are paced.
func (r *Relay) pollTerminals() {
	polled := 0
	for t := range r.terminals.All() {
		if polled == maxIdlePolls {
			break
		}
		t.path.Poll()
		polled++
	}
	for s := range r.streams.All() {
		if s.requests.Len()+s.answers.Len() > 0 {
			s.terminal.path.Poll()
		}
	}
}

func (r *Relay) primary() bool { return r.front.Epoch != 0 }

// Record takes one record from a terminal, the upstream or the other node.
func (r *Relay) Record(now mono.Time, h *wire.Header, kind wire.Kind, body []byte) {
	switch kind {
	case wire.KindFrame:
		r.onFrame(now, h, body)
	case wire.KindCensus, wire.KindRecount:
		r.onCensus(now, h, kind, body)
	case wire.KindOpen, wire.KindOpened, wire.KindClose, wire.KindRefused:
		if !r.notice.Decode(body) {
			r.counts.Malformed++
			return
		}
		r.onNotice(h, kind, &r.notice)
	case wire.KindRollCall, wire.KindRollCallReply:
		r.onRollCall(now, h, kind, body)
	default:
	}
}

func (r *Relay) onFrame(now mono.Time, h *wire.Header, body []byte) {
	f, seg := &r.frame, &r.segment
	if !f.Decode(body) {
		r.counts.Malformed++
		return
	}
	var from *terminal
	switch h.Audience {
	case wire.Requests:
		from = r.terminalOf(h)
		from.path.Receive(now, f)
	case wire.Confirms:
		r.upstream.Receive(now, f)
	default:
	}
	for f.Next(seg) {
		r.onSegment(now, h, from, seg)
	}
	if !f.OK() {
		r.counts.Malformed++
	}
}

// onSegment is told the terminal that sent the segment, or nil if none did.
func (r *Relay) onSegment(now mono.Time, h *wire.Header, from *terminal, seg *wire.Segment) {
	if from != nil && !r.opts.Sink.Admits(from.address, &seg.StreamHeader) {
		return
	}
	s := r.streams.Get(seg.Stream)
	if s == nil && from != nil {
		s = r.adopt(from, seg)
	}
	if s == nil || s.header.Ticket != seg.Ticket || from != nil && from != s.terminal {
		return
	}
	acked := s.acknowledge(seg.Acked)
	switch h.Audience {
	case wire.Requests:
		r.onRequest(now, s, seg, acked)
	case wire.Confirms:
		s.back.Receive(now, seg)
		r.confirm(s)
		if r.holding(s) {
			r.forward(now, s)
		}
	case wire.Responses:
		if !r.primary() {
			s.answers.Store(seg)
			r.confirm(s)
		}
	default:
	}
	r.observe(now, s)
}

func (r *Relay) onRequest(now mono.Time, s *stream, seg *wire.Segment, acked bool) {
	before := s.requests.Have()
	s.heard = now
	s.terminal.register.Note(&s.entry, &s.header)
	s.header.Round = max(s.header.Round, seg.Round)
	s.front.Receive(now, seg)
	s.terminal.Requests += uint64(s.requests.Have() - before)
	r.showKeyed(now, s, before)
	r.forward(now, s)
	if r.holding(s) && len(seg.Data) > 0 {
		s.terminal.path.SendAck() // No outcome will carry the ack soon.
	}

	// Only terminals keep a stream going, so their checks are passed on.
	switch empty := seg.Shape == wire.NoData; {
	case empty && seg.Poll:
		s.back.Poll()
	case empty && acked:
		s.back.SendHeader()
	case acked:
		s.back.SendHeaderSoon(now)
	}
}

// confirm moves the requests whose outcomes are now whole to the confirmed queue.
func (r *Relay) confirm(s *stream) {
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
	s.back.Freed()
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
