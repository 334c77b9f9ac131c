package receiver

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/clock"
	"github.com/understudy-ha/understudy/internal/machine/idempotency"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/share"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// A Replica is a machine that every node of a quorum feeds from the log, in place of the
// network. Replicas that are given the same calls hold the same outcomes, events, names
// and keys, whether or not they began from a snapshot (snapshot.go).
//
// So nothing here may depend on the host, or on how memory happens to be laid out. The
// caller picks the stream whose request starts, and answers it before anything else;
// the time and the limits come from the log; and only the bytes of answers are counted.
type Replica struct {
	// OnChange is told of each stream that has more answers, or has ended.
	OnChange func(*Stream)

	m        *Machine
	limits   Limits
	unread   *share.Limit // It counts the bytes of the answers that are not acknowledged.
	attempts counter
	digest   Digest
	version  uint16 // The snapshot that it is restored from has entries of this version.
}

// Limits are the parts of the configuration that decide outcomes.
type Limits struct{ Names, AnswerBytes, KeyBytes int }

// LimitsOf returns the limits that a file asks for.
func LimitsOf(l config.Limits) Limits {
	return Limits{Names: l.Streams, AnswerBytes: l.QueueBytes / 2, KeyBytes: l.IdempotencyBytes}
}

// AppendTo encodes l.
func (l Limits) AppendTo(b []byte) []byte {
	return wire.AppendUvarint(wire.AppendUvarint(wire.AppendUvarint(b, l.Names), l.AnswerBytes), l.KeyBytes)
}

// ReadLimits reads what AppendTo wrote.
func ReadLimits(r *wire.Reader) Limits {
	return Limits{r.UpTo(math.MaxInt), r.UpTo(math.MaxInt), r.UpTo(math.MaxInt)}
}

// A Digest sums up all that a replica has answered, in order.
type Digest uint64

// A counter takes the place of chance, and so numbers the attempts under idempotency keys.
type counter uint64

func (c *counter) Uint64() uint64 {
	*c++
	return uint64(*c)
}

// newUnwired returns a machine whose output goes nowhere.
func newUnwired(limits config.Limits, chance rand.Source, opts Options) *Machine {
	const mtu = 1500
	m := New(machine.Env{Config: &config.Config{Limits: limits}, Rand: rand.New(chance), Out: wire.NewOutbox(mtu)}, opts)
	m.hop.Muted = true
	return m
}

// NewReplica returns a replica that knows no streams. It needs its limits before any request.
func NewReplica() *Replica {
	r := &Replica{OnChange: func(*Stream) {}, unread: new(share.Limit)}
	r.m = newUnwired(config.Limits{QueueBytes: math.MaxInt / 4}, &r.attempts, Options{})
	r.m.store = replicated{r.m}
	r.m.restoring = map[uint64]*restoring{}
	return r
}

// replicated is a replica's store. The log is what makes its streams last.
type replicated struct{ m *Machine }

func (replicated) flush()      {}
func (replicated) lasts() bool { return true }

func (r replicated) changed(s *Stream) {
	s.mayConfirm = s.answers.Have()
	durable(r).changed(s)
}

// Limits returns what SetLimits has set.
func (r *Replica) Limits() Limits { return r.limits }

// SetLimits changes the limits.
func (r *Replica) SetLimits(l Limits) {
	r.limits = l
	r.m.nameLimit.Resize(share.Count(l.Names))
	r.unread.Resize(share.Bytes(l.AnswerBytes))
	r.m.keys.SetLimit(l.KeyBytes)
}

// Now returns the log's time, which is zero until it has been set.
func (r *Replica) Now() time.Time { return r.m.wall() }

// SetTime moves the log's time forwards. Deadlines are given in it, under the clock's id.
func (r *Replica) SetTime(id wire.ClockID, t time.Time) {
	m := r.m
	if m.opts.Origin.IsZero() {
		m.opts.Origin = t
	}
	m.clock = clock.Own(id, m.opts.Origin)
	m.now = max(m.now, mono.Time(t.Sub(m.opts.Origin)))
}

// BeginEntry comes before the calls for each entry of the log. A snapshot may be taken
// only between two entries.
func (r *Replica) BeginEntry() { r.m.keys.Advance(r.m.now) }

// Stream returns a live stream, or nil.
func (r *Replica) Stream(id wire.StreamID) *Stream { return r.m.streams.Get(id) }

// Named returns the last holder of a name, as a terminal would find it, or nil.
func (r *Replica) Named(terminal, name string, shared bool) *Stream {
	asker := Stream{terminal: terminal}
	if !shared {
		asker.owner = terminal
	}
	return r.m.findName(&asker, name)
}

// Open starts a stream whose first request follows after, unless it is live already.
func (r *Replica) Open(id wire.StreamID, terminal string, after wire.Seq) {
	if m := r.m; m.streams.Get(id) == nil {
		m.ticket.Number++
		m.store.changed(m.open(wire.StreamHeader{Stream: id, Ticket: m.ticket, Acked: wire.Acked{Outcomes: after}}, terminal))
	}
}

// Give adds a request, if it is the stream's next.
func (r *Replica) Give(s *Stream, seq wire.Seq, item []byte) {
	if seq == s.requests.Have()+1 {
		s.requests.Append(nil, item)
	}
}

// Next starts the stream's next request that needs the service, unless too many of its
// answers are unread. The caller must answer it at once.
func (r *Replica) Next(s *Stream, d *Delivery) bool {
	for s.ending == Live && s.started < s.requests.Have() && s.answers.Bytes() < queues.WindowBytes {
		if !r.start(s, d) {
			continue
		}
		if d.Deadline == 0 {
			return true
		}
		if _, late := r.m.Late(r.m.now, d); !late {
			return true
		}
	}
	return false
}

func (r *Replica) start(s *Stream, d *Delivery) bool {
	delivered := r.m.start(s, d)
	if !delivered && s.key != nil && !r.m.holdsName(s) {
		s.key = nil // It has freed its name, and so a snapshot would not show that it had one.
	}
	return delivered
}

// Answer settles the request that Next has started.
func (r *Replica) Answer(d *Delivery, kind wire.AnswerKind, body []byte) {
	r.m.Answer(d.Stream, d.Seq, kind, body)
}

// An Outcome is what a connector made of a request.
type Outcome struct {
	Answer   []byte // It is an item of the way back.
	FreesKey bool   // A repeat under the request's idempotency key may run.
}

// Settle gives a stream its next request, with the outcome that it has if it needs a handler.
func (r *Replica) Settle(s *Stream, seq wire.Seq, item []byte, o Outcome) {
	var d Delivery
	if seq != s.started+1 {
		return
	}
	r.Give(s, seq, item)
	if r.start(s, &d) {
		r.m.answer(s, seq, wire.KindOf(o.Answer), wire.CauseOf(o.Answer), o.Answer[1:], o.FreesKey)
	}
}

// LookUpKey says how a request's idempotency key has been used, and changes nothing.
func (r *Replica) LookUpKey(s *Stream, seq wire.Seq, q *wire.Request) (_ idempotency.KeyID, scope string, _ idempotency.Use) {
	request, scope := r.m.describe(s, seq, q)
	use, _ := r.m.keys.Look(request)
	return request.Key, scope, use
}

// Fences returns the stream that would lose its name if s claimed it now, or nil.
func (r *Replica) Fences(s *Stream, name string) *Stream {
	if old := r.m.findName(s, name); old != nil && old.ending == Live && s.newer(old) {
		return old
	}
	return nil
}

// Push is [Machine.Push].
func (r *Replica) Push(s *Stream, body []byte) error {
	r.account()
	unread := r.unread.For(s.terminal)
	if s.use == wire.Conversation && len(body) <= wire.MaxBody && !unread.Fits(len(body)) {
		return ErrFull
	}
	return r.m.Push(s, body)
}

// Acknowledge frees a stream's answers. It counts their kinds itself, since a snapshot
// relies on that count and a terminal could lie.
func (r *Replica) Acknowledge(s *Stream, through wire.Seq) {
	acked := s.header.Acked
	through = min(through, s.answers.Have())
	if s.answers.Have()-s.started == acked.Events { // No event is unread.
		acked.Outcomes = max(through, acked.Events) - acked.Events
	}
	for seq := acked.Answers() + 1; seq <= through; seq++ {
		acked.Count(s.answers.Item(seq))
	}
	r.m.store.changed(s)
	r.m.acknowledge(s, acked)
}

// End ends a stream. Requests that have not started never will.
func (r *Replica) End(s *Stream) { r.m.end(s, Closed) }

// HasEnded reports whether NextEnded would return a stream.
func (r *Replica) HasEnded() bool { return r.m.Ended.Len() > 0 }

// NextEnded returns a stream that the service may know and that is over, or nil.
func (r *Replica) NextEnded() *Stream {
	if !r.HasEnded() {
		return nil
	}
	s := r.m.Ended.Pop()
	r.m.Reported(s)
	return s
}

// Flush follows each change that the log makes.
func (r *Replica) Flush() {
	r.account()
	r.m.env.Out.Drop(wire.Confirms)
	if !r.m.Batch.Empty() {
		r.m.Batch.Cut()
	}
}

// account charges the terminals for their new answers, and adds those to the digest.
func (r *Replica) account() {
	for r.m.dirty.Len() > 0 {
		s := r.m.dirty.Pop()
		s.isDirty = false
		for seq := max(s.written, s.answers.Base()) + 1; seq <= s.answers.Have(); seq++ {
			r.Note(xxhash.Sum64(s.answers.Item(seq)) + s.header.Ticket.Number)
		}
		unread := r.unread.For(s.terminal)
		unread.Add(s.answers.Bytes() - s.charged)
		s.written, s.charged = s.answers.Have(), s.answers.Bytes()
		r.OnChange(s)
	}
}

// Note adds something that every replica must agree on to the digest.
func (r *Replica) Note(hash uint64) {
	const prime = 0x9e3779b97f4a7c15
	r.digest = Digest((bits.RotateLeft64(uint64(r.digest), 23) ^ hash) * prime)
}

// Digest returns the sum of all that has been answered and noted.
func (r *Replica) Digest() Digest { return r.digest }

// HasRoom reports whether a stream should be given more requests.
func (r *Replica) HasRoom(s *Stream) bool {
	unread := r.unread.For(s.terminal)
	// A first request may be the claim that drains a name.
	return s.answers.Bytes() < queues.WindowBytes && (s.requests.Have() == 0 || unread.Fits(1))
}

// Trim gives back the memory of idle streams. It changes nothing that replicas must agree on.
func (r *Replica) Trim() {
	for s := range r.m.streams.All() {
		s.requests.Trim()
		s.answers.Trim()
	}
	r.m.sweepLoads()
}

// Keys is [Machine.Keys].
func (r *Replica) Keys() wire.KeyUsage { return r.m.Keys() }

// AtShare is [Machine.AtShare].
func (r *Replica) AtShare() []wire.AtShare {
	return append(r.m.nameLimit.AtShare(wire.LimitNames), r.unread.AtShare(wire.LimitAnswerBytes)...)
}

// Answers returns the outcomes and events that are not acknowledged. The caller may only read them.
func (s *Stream) Answers() *queues.Ring { return &s.answers }

// Acked counts the answers that have been acknowledged.
func (s *Stream) Acked() wire.Acked { return s.header.Acked }

// Answered counts all the answers so far.
func (s *Stream) Answered() wire.Acked {
	return wire.Acked{Outcomes: s.early.Base(), Events: s.answers.Have() - s.early.Base()}
}

// Shared reports whether the stream's name is among those of the holders of the data key.
func (s *Stream) Shared() bool { return s.key != nil && s.key.owner == "" }

// Scope returns whose idempotency keys the stream's are, as in a [Delivery].
func (s *Stream) Scope() string { return s.owner }

// Given returns the last request that the stream has been given.
func (s *Stream) Given() wire.Seq { return s.requests.Have() }
