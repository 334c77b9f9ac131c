// Package receiver is the state machine at the far end of every stream. It alone
// decides whether a request has run, which is what makes the nodes mere caches.
//
// The driver calls [Machine.Next] for deliveries, runs the handler away from the
// network loop, and passes each outcome to [Machine.Answer].
package receiver

import (
	"strings"
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/clock"
	"github.com/understudy-ha/understudy/internal/machine/idempotency"
	"github.com/understudy-ha/understudy/internal/machine/trace"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/share"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

var toNodes = wire.Route{Audience: wire.Confirms}

// Options are what an upstream is started with.
type Options struct {
	// Streams is the limit of streams. Nil shares limits.streams among the terminals.
	Streams *share.Limit
	// OneAtATime holds a stream's next request back until the last one is answered.
	OneAtATime bool
	// Trace, if set, records when each request was delivered and answered.
	Trace *trace.Log
	// Journal, if set, makes the streams and the idempotency keys durable. The driver
	// must first call Restore for each entry and then Restored, and later submit Batch
	// and call Durable.
	Journal bool
	// Origin is the wall time at which the machine's clock was zero.
	Origin time.Time
	// Started is what that clock shows now.
	Started mono.Time
	// AwaitVerdict holds claims and requests with an idempotency key back until the
	// primary has compared the journal with the one that it remembers.
	AwaitVerdict bool
}

// Counts is what an upstream has done since it started, and what it holds.
type Counts struct {
	Delivered  uint64
	Remembered uint64 // It counts the requests answered from what was known of them, or of their keys.
	Stale      uint64 // It counts the forwards refused for their epoch.
	Refused    uint64 // It counts the opens refused at a limit.
	Malformed  uint64
	Repairs    queues.Stats
	Streams    int
	Bytes      int
}

// A Machine is an upstream.
type Machine struct {
	// Ended is for the driver to drain: streams that carried a request and are over.
	Ended container.FIFO[*Stream]

	env       machine.Env
	opts      Options
	authority authority
	store     store
	// New deadlines are given in clock. With a connector, older ones may be in the other node's.
	clock, predecessorClock clock.Estimate
	// The pools are separate, because only an answer can free a request.
	requests, answers *queues.Pool
	hop               *queues.Hop
	path              *queues.Path

	streams   container.Table[wire.StreamID, Stream]
	registers container.Table[wire.Address, register] // There is one for each terminal's process.
	names     container.Table[nameKey, Stream]
	named     map[string]int // Each terminal's names had so many bytes unread at the last sweep.
	notes     notes
	callers   map[string]int // It counts each terminal's streams of calls.
	ready     turns
	claims    container.FIFO[*Stream] // They are ready whatever the memory, since only they can drain a name.
	running   int
	tenure    int  // It counts the times that a connector has given up its streams.
	paused    bool // No more requests start.

	keys    *idempotency.Table
	recall  func(*Delivery) history // It is lookBack, unless another machine has the keys.
	parked  container.FIFO[*Stream] // Their next requests wait for more to be known.
	learned bool                    // Something has become known since they were parked.

	shares
	journalState
	identity
	ticket wire.Ticket // It is the last issued.

	fault string // Probe replies carry it.

	heard    uint64 // It counts probes and forwards from the primary of hop.Epoch.
	sawStale bool
	nodes    liveNodes
	quorum   quorumMemory
	// served runs only while a primary probes us. Streams age by it, because
	// without a primary their terminals cannot be heard.
	served, sweptAt time.Duration
	probedAt        mono.Time

	now     mono.Time
	counts  Counts
	frame   wire.Frame
	segment wire.Segment
	census  wire.Census
	notice  wire.Notice
}

// New returns an upstream that knows no streams.
func New(env machine.Env, opts Options) *Machine {
	half := env.Config.Limits.QueueBytes / 2
	m := &Machine{
		env: env, opts: opts, authority: sole{}, clock: clock.Own(0, opts.Origin),
		requests: queues.NewSharedPool(half), answers: queues.NewSharedPool(half), shares: newShares(env.Config.Limits, opts.Streams),
		hop:    queues.NewHop(wire.Confirms, env.Rand, env.Out),
		ticket: wire.Ticket{Incarnation: env.Rand.Uint64()},
		nodes:  liveNodes{challenge: wire.Challenge(env.Rand.Uint64() | 1)},
	}
	m.path = m.hop.NewPath(wire.Everyone)
	m.keys = idempotency.New(env.Config.Limits.IdempotencyBytes, env.Rand)
	m.recall = m.lookBack
	m.callers, m.named = map[string]int{}, map[string]int{}
	if !opts.AwaitVerdict {
		m.verdict = wire.JournalAccepted
	}
	m.store = volatile{m}
	if opts.Journal {
		m.store = newDurable(m)
	}
	return m
}

// Counts returns the upstream's totals.
func (m *Machine) Counts() Counts {
	c := m.counts
	c.Repairs, c.Streams, c.Bytes = m.path.Stats, m.streams.Len(), m.requests.Used()+m.answers.Used()
	return c
}

// Keys returns the size and the horizon of the table of idempotency keys.
func (m *Machine) Keys() wire.KeyUsage { return m.keys.Usage() }

// Receive implements machine.Machine.
func (m *Machine) Receive(now mono.Time, d *wire.Datagram) {
	m.now = now
	if d.Audience != wire.Forwards {
		return
	}
	for kind, body, ok := d.Records.Next(); ok; kind, body, ok = d.Records.Next() {
		var probe wire.Probe
		switch {
		case kind == wire.KindFrame && m.frame.Decode(body):
			if m.current(d.Sender, m.frame.Epoch) {
				m.onFrame(now, &m.frame)
			}
		case kind == wire.KindCensus && m.census.Decode(body):
			if m.current(d.Sender, m.census.Epoch) {
				m.onCensus(&m.census)
			}
		case (kind == wire.KindOpen || kind == wire.KindClose) && m.notice.Decode(body):
			if m.current(d.Sender, m.notice.Epoch) {
				m.onNotice(kind, &m.notice)
			}
		case kind == wire.KindProbe && probe.Decode(body):
			m.onProbe(now, d.Sender, probe)
		case kind == wire.KindRollCallReply:
			m.authority.onRollCallReply(body)
		case kind <= wire.KindBeacon:
			m.counts.Malformed++
		}
	}
}

// current reports whether e is the highest epoch seen, which it may have just become.
func (m *Machine) current(from wire.Sender, e wire.Epoch) bool {
	if !m.nodes.admits(from) {
		return false
	}
	if e < m.hop.Epoch {
		m.counts.Stale++
		m.sawStale = true
		return false
	}
	m.hop.Epoch = e
	m.heard++
	return true
}

func (m *Machine) onProbe(now mono.Time, from wire.Sender, p wire.Probe) {
	m.nodes.onEcho(from, p.Echo)
	if p.Epoch != 0 && p.Epoch >= m.hop.Epoch && m.current(from, p.Epoch) {
		m.served += min(now.Sub(m.probedAt), m.env.Keepalive())
		m.probedAt = now
		m.path.Redirect(p.ConfirmTo)
		m.onVerdict(&p)
		m.onProgress(from, &p)
	}
	m.sendProbeReply(from.Address(), p.Challenge)
}

// SetFault tells the nodes what is wrong behind the handler, or with "" that nothing
// is. Requests are delivered either way.
func (m *Machine) SetFault(text string) {
	m.fault = strings.ToValidUTF8(text[:min(len(text), wire.MaxFault)], "")
}

// Probed reports whether a primary has probed the machine within the last second.
func (m *Machine) Probed(now mono.Time) bool {
	return m.probedAt != 0 && now.Sub(m.probedAt) < time.Second
}

// Fault returns what SetFault has set.
func (m *Machine) Fault() string { return m.fault }

func (m *Machine) sendProbeReply(to wire.Address, echo wire.Challenge) {
	reply := wire.ProbeReply{Echo: echo, Highest: m.hop.Epoch, Heard: m.heard, Challenge: m.nodes.challenge, Clock: m.clock.Read(m.now)}
	reply.Progress = m.quorum.durable
	reply.Fault = m.fault
	m.identify(&reply)
	m.env.Send(wire.Route{Audience: wire.Confirms, To: to}, wire.KindProbeReply, &reply)
}

func (m *Machine) onFrame(now mono.Time, f *wire.Frame) {
	m.path.Receive(now, f)
	for f.Next(&m.segment) {
		m.onSegment(now, &m.segment)
	}
	if !f.OK() {
		m.counts.Malformed++
	}
}

func (m *Machine) onSegment(now mono.Time, seg *wire.Segment) {
	if !m.authority.admit(seg) {
		return
	}
	s := m.streams.Get(seg.Stream)
	if s == nil || s.header.Ticket != seg.Ticket {
		m.sendNotice(wire.KindRefused, wire.Notice{StreamHeader: seg.StreamHeader, Refusal: wire.RefusedUnknown})
		return
	}
	s.heard, s.gotData = m.served, s.gotData || len(seg.Data) > 0
	m.registerOf(seg.Return).Note(&s.entry, &s.header)
	if !m.acknowledge(s, seg.Acked) && m.authority.ownsAnswers() {
		// The journal has been put back to an earlier state, so the ticket is void.
		m.end(s, Expired)
		return
	}
	have := s.requests.Have()
	s.link.Receive(now, seg)
	if s.requests.Have() > have {
		m.store.changed(s)
	}
	m.schedule(s)
}

func (m *Machine) onNotice(kind wire.Kind, n *wire.Notice) {
	s := m.streams.Get(n.Stream)
	answer := wire.Notice{StreamHeader: n.StreamHeader, Return: n.Return}
	limit, full := m.full(string(n.Terminal))
	switch {
	case kind == wire.KindClose:
		if s != nil && s.header.Ticket == n.Ticket {
			m.acknowledge(s, n.Acked)
			m.end(s, endingOf(n))
		}
		m.sendNotice(wire.KindRefused, answer)
	case s == nil && full:
		m.counts.Refused++
		answer.Refusal = limit
		m.sendNotice(wire.KindRefused, answer)
	case s == nil:
		m.ticket.Number++
		s = m.open(wire.StreamHeader{Stream: n.Stream, Ticket: m.ticket, Acked: n.Acked}, string(n.Terminal))
		s.opener = n.Return
		m.authority.opened(s)
		m.store.changed(s)
	case s.opener == wire.Everyone:
		answer.StreamHeader = s.header
		m.sendNotice(wire.KindOpened, answer)
	}
}

func (m *Machine) sendNotice(kind wire.Kind, n wire.Notice) {
	m.notice = n
	m.notice.Clock = m.clock.Read(m.now)
	m.env.Send(toNodes, kind, &m.notice)
}

// Advance implements machine.Machine.
func (m *Machine) Advance(now mono.Time) mono.Time {
	m.now = now
	if m.sawStale {
		m.sawStale = false
		m.sendProbeReply(wire.Everyone, 0)
	}
	if m.served-m.sweptAt >= m.env.Keepalive() {
		m.sweptAt = m.served
		m.sweep()
	}
	m.keys.Advance(now)
	m.unpark()
	m.wakeStarved()
	m.store.flush()
	return min(m.authority.flush(now), m.hop.Flush(now))
}

func (m *Machine) sweep() {
	short := m.requests.Tight()
	for s := range m.streams.All() {
		// A new primary may lack the rest, and have no room for it until we take what it holds.
		if short && !s.gotData && s.requests.DropAhead() {
			s.link.SendReceipt()
		}
		s.gotData = false
		switch {
		case s.running > 0:
			s.heard = m.served
		case m.served-s.vouched() > m.env.Config.Upstream.StreamTimeout:
			m.end(s, Expired)
		case m.served-s.heard > m.env.Keepalive()/4:
			s.requests.Trim()
			s.early.Trim()
			s.answers.Trim()
		}
	}
	m.sweepRegisters()
	clear(m.named)
	for s := range m.names.All() {
		if s.ending != Live {
			s.answers.Trim()
		}
		m.named[s.terminal] += s.answers.Size()
	}
	m.sweepLoads()
}
