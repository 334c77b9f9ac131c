package quorum

import (
	"cmp"
	"math"
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/member"
	"github.com/understudy-ha/understudy/internal/machine/probe"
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
	// soughtFor is how long a terminal's search for the primary counts. It outlasts the loss of one.
	soughtFor = 500 * time.Millisecond
)

// Options are what a node is started with.
type Options struct {
	Name      string
	Started   time.Time
	Processor relay.Processor
	WatchPort uint16
	// Span is the bytes of log between snapshots; the default is 8 MiB. The cache and
	// the chunks scale with it, so that a short simulation can outgrow them.
	Span int
	// MaxLetters bounds the dead letters; the default is 10,000.
	MaxLetters int
	// EarlierLog names another state directory of this node that has a log, if there is one.
	EarlierLog string
	Replica    ReplicaOptions
}

// Counts is what a node has done since it started.
type Counts struct {
	Restored  uint64 // It counts the snapshots taken from a leader.
	Saved     uint64 // It counts the replica's snapshots that were written here.
	Fetched   uint64 // It counts those that were copied from another node.
	Pages     uint64 // It counts the stretches of the log read back from disk.
	Moved     uint64 // It counts the runs proposed again, to free the log before them.
	Reopened  uint64 // It counts the streams that the upstream forgot.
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
	founding
	rivalry

	backend backend
	jobs    container.FIFO[*Job]

	started    time.Time
	startedAt  mono.Time // It is the same moment, which may be long before the log has been read.
	born       mono.Time // The first Advance came then.
	maxLetters int
	probeDue   bool // Requests wait for the upstream to hear the next probe.
	loggedLoss string

	now             mono.Time
	beat            heartbeat
	pace            pace
	urgent          bool // The next announcement should not wait for a beat.
	upstream        *probe.Prober
	soughtUntil     mono.Time
	gossipedMembers roster // Others have named these members, and the log has not.
	counts          Counts
	err             error
	onRecord        func(*member.Peer, wire.Kind, []byte)
}

// New returns a node that has yet to Recover. Now is the same moment as opts.Started.
func New(env machine.Env, now mono.Time, opts Options) *Machine {
	m := &Machine{Member: member.New(env, opts.Name, opts.Started)}
	m.Relay = relay.New(env, relay.Options{Processor: opts.Processor, Sink: relaySink{m}})
	m.started, m.startedAt = opts.Started, now
	m.maxLetters, m.earlierLog = cmp.Or(opts.MaxLetters, defaultMaxLetters), opts.EarlierLog
	m.span = cmp.Or(opts.Span, defaultSpan)
	m.log.limit, m.chunk = 2*m.span, min(chunkBytes, m.span/16)
	m.state.pin = func(index uint64, by int) { m.log.slot(index).pins += by }
	m.pool = queues.NewPool(math.MaxInt / 4) // Each peer's queue has its own bound.
	m.hop = queues.NewHop(wire.Control, env.Rand, env.Out)
	m.hop.Keepalive = env.Keepalive()
	m.onRecord, m.beat.watchPort = m.onControl, opts.WatchPort
	for _, n := range env.Config.Nodes {
		if n.Name == opts.Name {
			m.beat.address = n.Address
		}
	}
	m.upstream = probe.New(m.Member, env.Self.Address(), m.onUpstream)
	m.backend = newBackend(m, env.Config.Upstream, opts.Replica)
	m.resetElection()
	return m
}

func (m *Machine) wall() time.Time { return m.started.Add(m.now.Sub(m.startedAt)) }

// Err returns why the node cannot go on, or nil.
func (m *Machine) Err() error { return m.err }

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
	if m.isDead(d.Sender) {
		return
	}
	if d.Audience == wire.Control {
		m.noticeMove(d)
		m.Member.Receive(now, d, m.onRecord)
		return
	}
	if m.Primary() && d.Audience == wire.Confirms && len(d.Records) > 0 {
		m.leader.onUpstreamSender(d.Sender)
	}
	for kind, body, ok := d.Records.Next(); ok; kind, body, ok = d.Records.Next() {
		switch {
		case kind == wire.KindProbeReply:
			m.onProbeReply(&d.Header, body)
		case kind == wire.KindDiscover:
			m.onDiscover(d.Sender.Address(), body)
			m.soughtUntil = now.Add(soughtFor)
			m.Send(toTerminal(d.Sender.Address()), wire.KindRoster, m.Roster)
			m.beacon(d.Sender.Address())
		case m.Primary():
			m.leader.onRecord(&d.Header, kind, body)
		}
	}
}

func toTerminal(a wire.Address) wire.Route { return wire.Route{Audience: wire.Responses, To: a} }

func (m *Machine) beacon(to wire.Address) {
	if m.Primary() {
		m.Send(toTerminal(to), wire.KindBeacon, &wire.Beacon{Epoch: m.epoch(), Upstream: m.beat.upstream, Clock: m.upstream.Clock(m.now)})
	}
}

func (m *Machine) onProbeReply(h *wire.Header, body []byte) {
	r, ok := m.upstream.Receive(m.now, h, body)
	if !ok {
		return
	}
	m.remembered = r.Progress
	if m.Primary() {
		m.leader.onRemembered(r.Progress, r.Challenge)
	}
	m.raiseTerm(r.Highest.Counter())
}

func (m *Machine) onUpstream(up bool) {
	m.beat.upstream = up
	if up && m.Primary() {
		m.leader.onUpstreamBack()
	}
}

// Advance implements machine.Machine.
func (m *Machine) Advance(now mono.Time) mono.Time {
	m.now, m.offered = now, false
	if m.err != nil {
		return mono.Never
	}
	if m.Beats() == 0 {
		m.born = now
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
	next := m.backend.advance()
	m.becomeLeader()
	m.behind = m.behind && m.Behind(m.tenure)
	m.Relay.ApplySettings(now, rules, m.behind)
	if m.Primary() {
		m.leader.applySettings(rules, m.behind)
	}
	if due || m.urgent {
		m.announce()
	}
	for m.Primary() && m.leader.work() {
		m.runRaft(now)
		next = m.backend.advance()
	}
	if m.probeDue {
		m.backend.probe()
	}
	next = min(next, m.offerHeld(), m.hop.Flush(now), m.Relay.Advance(now), m.NextBeat(), m.electAt, m.log.planFlush(now))
	if m.Primary() {
		next = min(next, m.leader.flush())
	}
	return next
}

func (m *Machine) onBeat() {
	m.backend.onBeat()
	if m.log.syncing.Len() > 0 {
		m.log.stalled++
	}
	m.found()
	m.finishRestore()
	m.judgeRivals()
	m.logLostState()
	m.agePace()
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

// announce sends the heartbeat, the probe and, if due, the beacon.
func (m *Machine) announce() {
	m.urgent = false
	b, l := &m.beat, &m.log
	b.incarnation, b.term, b.primary = m.state.incarnation, l.hard.term, m.Primary()
	b.ready = !m.drained && !m.stopping && !m.diskHangs() && m.caughtUp() && m.Standing() == report.Voter
	b.sought, b.mentioned = m.now < m.soughtUntil, m.mention()
	b.applied, b.lags, b.deadTerm = m.backend.served(), m.lags(), m.deadTerm()
	b.objects, b.syncBeats = m.objects(), m.syncBeats()
	b.predecessor, b.votes, b.last = m.state.predecessor(), m.Standing() == report.Voter, l.lastID()
	m.backend.announce(b)
	m.Hello()
	if l.synced.batch > 0 { // Until then, a restart could give us another id.
		b.id = l.hard.id
		m.Send(member.ToMembers, wire.KindQuorumHeartbeat, b)
	}
	m.backend.probe()
	if m.tenure < eagerBeacons {
		m.beacon(wire.Everyone)
	}
}
