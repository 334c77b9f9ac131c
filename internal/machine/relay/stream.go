package relay

import (
	"cmp"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// forgetAfter is how many keepalives a stream may miss before it is evicted.
const forgetAfter = 3

// A stream is what a node has cached of one stream.
//
// Always:
//   - header.Acked.Answers == answers.Base <= scanned <= answers.Have.
//   - confirmed is requests.Base, and counts the outcomes up to scanned.
//   - Neither passed nor processed is beyond requests.Have.
type stream struct {
	header            wire.StreamHeader
	terminal          *terminal
	requests, answers queues.Ring
	front, back       queues.Link
	heard             mono.Time // Its last segment came from the terminal then.
	entry             queues.Entry

	passed    wire.Seq // The requests up to here may be forwarded.
	taken     wire.Seq // A sink has taken those up to here.
	processed wire.Seq // The processor has seen those up to here, which is at most one more.
	confirmed wire.Seq // The outcomes up to here are among the scanned answers.
	scanned   wire.Seq
	observed  observed

	exempted container.FIFO[wire.Seq] // They are in order, and the first may be freed already.
	waiting  bool                     // It is in its admission's queue.
	released bool                     // It has just left that queue.
	evicted  bool
}

type terminal struct {
	Terminal
	identity  wire.Terminal
	address   wire.Address
	name      []byte
	path      *queues.Path
	register  queues.Register
	admission *admission
}

// terminalOf returns the process that sent a datagram, which it adds if it is new.
func (r *Relay) terminalOf(h *wire.Header) *terminal {
	address := h.Sender.Address()
	t := r.terminals.Get(address)
	if t == nil {
		t = &terminal{Terminal: Terminal{Name: h.Terminal.Name}, identity: h.Terminal, address: address, path: r.front.NewPath(address)}
		t.name, t.admission = []byte(t.Name), r.admissionFor(t.Name)
		r.terminals.Add(address, t)
	}
	return t
}

// adopt starts a stream where its terminal says it stands.
func (r *Relay) adopt(t *terminal, seg *wire.Segment) *stream {
	// The upstream enforces the limit. The slack is for streams that have ended
	// without our hearing of it.
	if limit := r.opts.Policy.served(r.env.Config.Limits.Streams); r.streams.Len() >= limit+limit/4 {
		r.forget(r.victim())
		r.counts.Evicted++
	}
	t.Streams++
	t.admission.streams++
	s := &stream{
		header:    wire.StreamHeader{Stream: seg.Stream, Ticket: seg.Ticket, Acked: seg.Acked},
		terminal:  t,
		confirmed: seg.Acked.Outcomes,
		scanned:   seg.Acked.Answers(),
	}
	s.requests.Init(t.admission.requests, seg.Acked.Outcomes)
	s.answers.Init(t.admission.answers, seg.Acked.Answers())
	s.front.Init(t.path, &s.header, wire.Origin{}, &s.requests, &s.answers)
	s.back.Init(r.upstream, &s.header, wire.Origin{Terminal: t.name, Return: t.address}, &s.answers, &s.requests)
	// Either peer may take us to hold what we once did, or what we acked and had no stream for.
	s.front.SendReceipt()
	s.back.Poll()
	r.streams.Add(seg.Stream, s)
	r.opts.Sink.Attach(StreamHandle{r, s})
	return s
}

// acknowledge frees what the terminal is done with, and reports whether that was news.
func (s *stream) acknowledge(acked wire.Acked) bool {
	if acked.Answers() <= s.header.Acked.Answers() {
		return false
	}
	s.header.Acked = acked
	s.answers.Free(acked.Answers())
	s.front.Freed()
	if s.scanned <= acked.Answers() {
		s.scanned, s.confirmed = acked.Answers(), acked.Outcomes
		s.requests.Free(s.confirmed)
		s.back.Freed()
	}
	return true
}

// victim picks one of a few streams to evict: the least recently heard of the name that
// has most, so that a terminal which invents streams pushes out mostly its own.
func (r *Relay) victim() *stream {
	var pick *stream
	for range 16 {
		s := r.streams.At(r.env.Rand.IntN(r.streams.Len()))
		if pick == nil || cmp.Or(pick.terminal.admission.streams-s.terminal.admission.streams, cmp.Compare(s.vouched(), pick.vouched())) < 0 {
			pick = s
		}
	}
	return pick
}

// forget evicts a stream that its terminal may still keep going.
func (r *Relay) forget(s *stream) {
	if s.requests.Bytes() > 0 {
		s.terminal.path.Forgot()
	}
	r.evict(s)
}

func (r *Relay) evict(s *stream) {
	s.entry.Leave()
	s.front.Close()
	s.back.Close()
	s.requests.Release()
	s.answers.Release()
	s.terminal.Streams--
	s.terminal.admission.streams--
	s.evicted = true
	r.opts.Sink.Notify(s.header.Stream)
	r.streams.Remove(s.header.Stream)
}

func (r *Relay) sweep(now mono.Time) {
	keepalive := r.env.Keepalive()
	r.sweepAt = now.Add(keepalive)
	for s := range r.streams.All() {
		switch {
		case now.Sub(s.vouched()) > forgetAfter*keepalive:
			r.forget(s)
		case now.Sub(s.heard) > keepalive/4:
			s.requests.Trim()
			s.answers.Trim()
		}
	}
	r.settleAccounts(now)
	for t := range r.terminals.All() {
		if t.Streams == 0 {
			r.counts.Requests += t.Requests
			r.counts.Front.Add(t.path.Stats)
			t.path.Close()
			r.terminals.Remove(t.address)
			t.admission.terminals--
		}
	}
	r.sweepAdmissions(now)
}
