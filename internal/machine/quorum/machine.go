package quorum

import (
	"cmp"
	"math"
	"time"

	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/member"
	"github.com/understudy-ha/understudy/internal/machine/relay"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

const (
	defaultSpan = 8 << 20
	// A new primary tells every terminal so each beat at first, in case some are lost.
	eagerBeacons = 10
	// soughtFor is how long a terminal's seek counts. It outlasts the loss of one.
	soughtFor = 500 * time.Millisecond
)

// Options are what a node is started with.
type Options struct {
	Name      string
	Started   time.Time
	Processor relay.Processor
	// Span is the bytes of log between snapshots; the default is 8 MiB. The cache and
	// the chunks scale with it, so that a short simulation can outgrow them.
	Span int
}

// Counts is what a node has done since it started.
type Counts struct {
	Restored  uint64 // Snapshots taken from a leader.
	Pages     uint64 // Stretches of the log read back from disk.
	Moved     uint64 // Runs proposed again, to free the log before them.
	Reopened  uint64 // Streams that the upstream forgot.
	Malformed uint64
	Upstream  queues.Stats
}

// A Machine is one node.
type Machine struct {
	*member.Member
	Relay *relay.Relay

	log   log
	state state
	consensus
	election
	compaction
	transport
	role

	now             mono.Time
	beat            heartbeat
	urgent          bool // The next announcement should not wait for a beat.
	silence         int  // Beats since the upstream answered.
	echo            wire.Challenge
	soughtUntil     mono.Time
	gossipedMembers roster // Members that others have named, and the log has not.
	counts          Counts
	err             error
	onRecord        func(*member.Peer, wire.Kind, []byte)
	segment         wire.Segment
}

// New returns a node that has yet to Recover.
func New(env machine.Env, opts Options) *Machine {
	m := &Machine{Member: member.New(env, opts.Name, opts.Started)}
	m.Relay = relay.New(env, relay.Options{Processor: opts.Processor, Sink: relaySink{m}})
	m.span = cmp.Or(opts.Span, defaultSpan)
	m.log.limit, m.chunk = 2*m.span, min(chunkBytes, m.span/16)
	m.state.pin = func(index uint64, by int) { m.log.slot(index).pins += by }
	m.pool = queues.NewPool(math.MaxInt / 4) // Each peer's queue has its own bound.
	m.hop = queues.NewHop(wire.Control, env.Rand, env.Out)
	m.hop.Keepalive = env.Keepalive()
	m.onRecord = m.onControl
	m.resetElection()
	return m
}

// Err returns why the node cannot go on, or nil.
func (m *Machine) Err() error { return m.err }

// Batch returns what is to be written to the journal.
func (m *Machine) Batch() *journal.Batch { return &m.log.batch }

// Durable tells the machine that its batches up to n are on disk.
func (m *Machine) Durable(n journal.Number) { m.log.durable(n) }

// NextPage returns what to read back, or nil. It gives one at a time.
func (m *Machine) NextPage() *Page { return m.log.nextPage() }

// Paged takes a page that has been read.
func (m *Machine) Paged(p *Page) {
	m.counts.Pages++
	m.log.takePage(p)
	if m.Primary() {
		m.leader.retry()
	}
}

// Receive implements machine.Machine.
func (m *Machine) Receive(now mono.Time, d *wire.Datagram) {
	m.now = now
	if d.Audience == wire.Control {
		m.Member.Receive(now, d, m.onRecord)
		return
	}
	for kind, body, ok := d.Records.Next(); ok; kind, body, ok = d.Records.Next() {
		switch {
		case kind == wire.KindProbeReply:
			m.onProbeReply(body)
		case kind == wire.KindDiscover:
			m.soughtUntil = now.Add(soughtFor)
			m.Send(toTerminal(d.Sender.Address()), wire.KindRoster, m.Roster)
			m.beacon(d.Sender.Address())
		case m.Primary():
			m.leader.onRecord(&d.Header, kind, body)
		}
	}
}

func toTerminal(a wire.Address) wire.Route { return wire.Route{Audience: wire.Responses, To: a} }

var toUpstream = wire.Route{Audience: wire.Forwards}

func (m *Machine) beacon(to wire.Address) {
	if m.Primary() {
		m.Send(toTerminal(to), wire.KindBeacon, &wire.Beacon{Epoch: m.epoch(), Upstream: m.beat.upstream})
	}
}

func (m *Machine) onProbeReply(body []byte) {
	var r wire.ProbeReply
	if !r.Decode(body) {
		return
	}
	if _, ours := m.Age(r.Echo); ours {
		m.silence, m.echo = 0, r.Challenge
		m.setUpstream(true)
		m.outbid(r.Highest.Counter())
	}
}

func (m *Machine) setUpstream(up bool) {
	if up == m.beat.upstream {
		return
	}
	kind := report.KindUpstreamDown
	m.beat.upstream = up
	if up {
		kind = report.KindUpstreamUp
		if m.Primary() {
			m.leader.onUpstream()
		}
	}
	m.Events.Push(report.Event{Kind: kind, Member: m.Name})
}

// Advance implements machine.Machine.
func (m *Machine) Advance(now mono.Time) mono.Time {
	m.now = now
	if m.err != nil {
		return mono.Never
	}
	rules := m.Settings.Snapshot()
	m.drained = rules.Drained(m.Name)
	m.runRaft(now)
	due := m.Beat(now)
	if due {
		m.onBeat()
	}
	m.campaign(now)
	m.runRaft(now)
	m.becomeLeader()
	m.behind = m.behind && m.Behind(m.tenure)
	m.Relay.ApplySettings(now, rules, m.behind)
	if due || m.urgent {
		m.announce()
	}
	for m.Primary() && m.leader.work() {
		m.runRaft(now)
	}
	next := min(m.hop.Flush(now), m.Relay.Advance(now), m.NextBeat(), m.electAt)
	if m.Primary() {
		next = min(next, m.leader.flush())
	}
	return next
}

func (m *Machine) onBeat() {
	m.silence++
	if m.silence > m.Config.Failover.BackupMisses {
		m.setUpstream(false)
	}
	if m.log.syncing.Len() > 0 {
		m.log.stalled++
	}
	m.found()
	m.gatherGossip()
	m.sweepPeers()
	m.compact()
	if m.Primary() {
		m.leader.onBeat()
		m.reviewRole()
		if m.tenure%m.Timeout() == 0 {
			m.advanceMembers()
		}
	}
	m.tickElection(m.now)
}

// announce sends the standing, the probe and, if due, the beacon.
func (m *Machine) announce() {
	m.urgent = false
	b, l := &m.beat, &m.log
	b.incarnation, b.term, b.primary = m.state.incarnation, l.hard.term, m.Primary()
	b.ready = !m.drained && !m.stopping && !m.diskHangs() && m.Standing() == report.Voter
	b.sought, b.mentioned = m.now < m.soughtUntil, m.mention()
	m.Hello()
	if l.synced.batch > 0 { // Until then, a restart could give us another id.
		b.id = l.hard.id
		m.Send(member.ToMembers, wire.KindQuorumHeartbeat, b)
	}
	m.Send(toUpstream, wire.KindProbe, &wire.Probe{Challenge: m.Challenge(), Epoch: m.epoch(), Echo: m.echo})
	if m.tenure < eagerBeacons {
		m.beacon(wire.Everyone)
	}
}

// Applied returns the last entry that the node has acted on.
func (m *Machine) Applied() (index, term uint64) { return m.applied, m.log.term(m.applied) }

// Counts returns the node's totals.
func (m *Machine) Counts() Counts {
	c := m.counts
	if m.Primary() {
		c.Upstream.Add(m.leader.path.Stats)
	}
	return c
}

// Status fills in what the machine knows of the node's status.
func (m *Machine) Status(s *report.Member) {
	l, st := &m.log, &m.state
	q := &report.Quorum{ID: l.hard.id, Standing: m.Standing(), Applied: m.applied, Members: []report.RosterEntry{},
		BacklogBytes: st.backlog, Full: st.backlog >= m.Config.Quorum.BacklogBytes, LogBytes: l.weightAfter(l.base.index)}
	for _, seat := range st.roster {
		q.Members = append(q.Members, report.RosterEntry{Name: seat.name, Address: seat.address, ID: seat.id, Standing: seat.standing()})
	}
	for stream := range st.streams.All() {
		q.Backlog += int(stream.last - min(stream.done.Outcomes, stream.last))
	}
	s.Role, s.Epoch = m.Role(), l.hard.term
	s.Node = &report.Node{Sent: q.Backlog, Drained: m.drained, Upstream: m.beat.upstream, Streams: st.streams.Len(),
		QueuedBytes: m.Relay.Counts().Bytes, Quorum: q}
	if m.Primary() {
		m.leader.describe(s.Node)
	}
}
