// Package pair is the state machine of one node of a pair: a relay, and the
// rules that decide whether it is the primary's or the backup's.
//
// No mistake here can lose or repeat a request. Two primaries cost only
// duplicate traffic, which is why these rules can afford to be quick.
package pair

import (
	"slices"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/member"
	"github.com/understudy-ha/understudy/internal/machine/probe"
	"github.com/understudy-ha/understudy/internal/machine/relay"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// A new primary sends a beacon every beat at first, in case some are lost.
	eagerBeacons = 10
	beaconEvery  = 250 * time.Millisecond
	// Summing the queues visits every stream, so it is not done every beat.
	depthsEvery = 10
)

// Options are what a node is started with.
type Options struct {
	Name      string
	Started   time.Time
	WatchPort uint16
	Relay     relay.Options
}

// A Machine is one node.
type Machine struct {
	*member.Member
	Relay *relay.Relay

	index         int
	born          mono.Time
	peer          *member.Peer
	peerHeartbeat wire.Heartbeat
	heartbeatFrom wire.Sender    // This process of the peer's sent it.
	heartbeat     wire.Heartbeat // This is our own, and is kept up to date.
	urgent        bool           // The heartbeat should not wait for the next beat.
	sensed        [wire.Senses]bool
	onRecord      func(*member.Peer, wire.Kind, []byte)

	role
	missed   missedRequests
	upstream *probe.Prober
	beaconAt mono.Time
}

// New returns a node that starts as a backup.
func New(env machine.Env, now mono.Time, opts Options) *Machine {
	m := &Machine{Member: member.New(env, opts.Name, opts.Started), Relay: relay.New(env, opts.Relay), born: now}
	m.index = slices.IndexFunc(env.Config.Nodes, func(n config.Node) bool { return n.Name == opts.Name })
	m.peer = m.Peer(env.Config.Nodes[1-m.index].Name)
	m.heartbeat.WatchPort = opts.WatchPort
	m.onRecord = m.onControl
	m.upstream = probe.New(m.Member, wire.Everyone, m.onUpstream)
	return m
}

// Receive implements machine.Machine.
func (m *Machine) Receive(now mono.Time, d *wire.Datagram) {
	if d.Audience == wire.Control {
		m.Member.Receive(now, d, m.onRecord)
		return
	}
	// What we have seen before may be new to a backup that has restarted, and would
	// then count as evidence that we are deaf.
	if len(d.Records) == 0 && d.To == wire.Everyone && m.Primary() {
		m.sense(d)
	}
	for kind, body, ok := d.Records.Next(); ok; kind, body, ok = d.Records.Next() {
		if kind == wire.KindProbeReply {
			m.onProbeReply(now, &d.Header, body)
			continue
		}
		m.sense(d)
		m.Relay.Record(now, &d.Header, kind, body)
	}
}

func (m *Machine) sense(d *wire.Datagram) {
	switch {
	case d.Audience == wire.Requests && d.To == wire.Everyone: // A terminal must not be able to make one node seem deaf.
		m.sensed[wire.SenseRequests] = true
	case d.Audience == wire.Confirms && d.Sender != m.Self: // Our own connector is no evidence.
		m.sensed[wire.SenseConfirms] = true
	}
}

func (m *Machine) onControl(from *member.Peer, kind wire.Kind, body []byte) {
	var hb wire.Heartbeat
	var g wire.Grant
	switch {
	case kind == wire.KindHeartbeat && from == m.peer && hb.Decode(body):
		m.onHeartbeat(hb)
	case kind == wire.KindGrant && g.Decode(body):
		m.onGrant(from, g)
	}
}

func (m *Machine) onProbeReply(now mono.Time, h *wire.Header, body []byte) {
	r, ok := m.upstream.Receive(now, h, body)
	if !ok {
		return
	}
	if r.HeardPrimary {
		// One that died may have restarted out of our hearing, and taken the same epoch again.
		m.quiet = 0
		if m.peer.Silence > m.Timeout() {
			m.heartbeat.DeadEpoch = 0
		}
	}
	m.inUse(r.Highest)
	if r.Ours && m.upstream.Counts(m.Primary()) {
		m.sensed[wire.SenseProbeReplies] = true
	}
}

// HearsUpstream reports whether the upstream's probe replies, and so its confirms, arrive.
func (m *Machine) HearsUpstream() bool { return m.upstream.Up() }

// PeerIsDeaf reports whether the other node lives, and does not hear the upstream.
func (m *Machine) PeerIsDeaf() bool { return m.peer.Up && !m.peerHeartbeat.Upstream }

// onUpstream has the next beacon say whether the upstream answers.
func (m *Machine) onUpstream(bool) { m.beaconAt = 0 }

// Advance implements machine.Machine.
func (m *Machine) Advance(now mono.Time) mono.Time {
	due := m.Beat(now)
	if due {
		m.onBeat()
	}
	rules := m.Settings.Snapshot()
	m.setDrained(rules.Drained(m.Name))
	m.decide()
	m.behind = m.behind && m.Behind(m.tenure)
	m.Relay.ApplySettings(now, rules, m.behind)
	if due || m.urgent {
		m.announce(now)
	}
	return min(m.Relay.Advance(now), m.NextBeat())
}

func (m *Machine) onBeat() {
	for sense, sensed := range m.sensed {
		if sensed {
			m.heartbeat.Heard[sense]++
		}
	}
	m.missed.beat(m.sensed[wire.SenseRequests], m.Config.Failover.Beat)
	clear(m.sensed[:])
	m.upstream.Beat()
	if m.Beats()%depthsEvery == 0 {
		m.heartbeat.Depths = m.Relay.Depths()
	}
	m.ageRole()
}

// announce sends the heartbeat, the probe and, if due, the beacon.
func (m *Machine) announce(now mono.Time) {
	m.urgent = false
	m.heartbeat.Challenge, m.heartbeat.Uptime, m.heartbeat.Ready = m.Challenge(), now.Sub(m.born), m.ready()
	m.heartbeat.Upstream, m.heartbeat.Clock = m.upstream.Works(), m.upstream.Clock(now)
	m.Hello()
	m.Send(member.ToMembers, wire.KindHeartbeat, &m.heartbeat)
	m.upstream.Send(wire.Probe{Epoch: m.heartbeat.Epoch})
	if m.Primary() && (now >= m.beaconAt || m.tenure < eagerBeacons) {
		m.beaconAt = now.Add(beaconEvery)
		m.Send(wire.Route{Audience: wire.Responses}, wire.KindBeacon, &wire.Beacon{Epoch: m.heartbeat.Epoch, Upstream: m.upstream.Up(), Clock: m.heartbeat.Clock})
	}
}

// Watch returns what the driver should watch, or zero for nothing.
func (m *Machine) Watch() member.Watch { return m.peer.Watch(m.peerHeartbeat.WatchPort) }

// Status fills in what the machine knows of the node's status.
func (m *Machine) Status(s *report.Member) {
	d, c := m.Relay.Depths(), m.Relay.Counts()
	s.Role, s.Epoch = m.Role(), m.heartbeat.Highest.Counter()
	s.Node = &report.Node{Pending: d.Pending, Sent: d.Sent, Confirmed: d.Confirmed,
		Drained: m.drained, Streams: c.Streams, QueuedBytes: c.Bytes}
	m.upstream.Describe(s.Node)
	if m.arbiter != nil {
		s.Following = &m.arbiter.Name
	}
	m.describeStandby(s.Node)
}
