// Package member is what nodes and arbiters have in common: they count beats,
// know which other members are alive, keep the settings, and take operators' commands.
//
// A recording that is played back has no effect here. A sender counts only once it
// has echoed one of our recent challenges, and from then on only its newer datagrams do.
//
// A beat is one tick of the member's own clock, and the unit of all its timeouts.
package member

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// freshBeats is how long a challenge can be echoed.
const freshBeats = 100

// ToMembers is the route of all control records.
var ToMembers = wire.Route{Audience: wire.Control}

// A Peer is another member, as last heard.
type Peer struct {
	Name   string
	Sender wire.Sender // It is zero until the peer is first heard.
	Source netip.Addr
	Key    wire.KeyID
	// Silence counts our own beats since it was heard, so that our own stall adds just one.
	Silence   int
	Listening bool
	Up        bool // It has been heard, and is not yet marked down.
	Astray    bool // See [Member.Astray].

	destination wire.Destination
	started     int64
	counter     uint64
	admitted    uint64 // This process was admitted in this beat of ours.
	// Echoed is when we issued the newest challenge that it has echoed. All that it
	// has sent since was sent after that time.
	Echoed mono.Time
}

// StartedBefore reports whether the peer's process, by its own clock, started before t.
func (p *Peer) StartedBefore(t time.Time) bool { return p.started < t.UnixNano() }

// A Member is one node's or arbiter's view of the others.
type Member struct {
	machine.Env
	Name string
	// Events is for the driver to drain. It fills in their times.
	Events container.FIFO[report.Event]
	// Unproven counts datagrams from senders that have not shown they are live.
	Unproven uint64

	peers   []Peer // Nodes come first, in the file's order. Our own entry stays unused.
	voters  int    // A majority is counted among so many of the first peers.
	started int64
	base    wire.Challenge // Each beat's challenge is this plus the count of beats.
	beats   uint64
	issued  [freshBeats]mono.Time // It has the time of each recent beat.
	beatAt  mono.Time
	rival   wire.Sender // We last reported this process for using our name.
	yielded netip.Addr  // A process there has a better claim to our name.

	heard []echo // Our next hello echoes these.
	hello wire.Hello
	commands
	store
	tenure
}

type echo struct {
	sender    wire.Sender
	challenge wire.Challenge
}

// New returns the member with the given name, which started at the given time.
func New(env machine.Env, name string, started time.Time) *Member {
	m := &Member{Env: env, Name: name, started: started.UnixNano(), base: wire.Challenge(env.Rand.Uint64())}
	for _, n := range env.Config.Nodes {
		m.peers = append(m.peers, Peer{Name: n.Name})
	}
	for _, a := range env.Config.Arbiters {
		m.peers = append(m.peers, Peer{Name: a.Name})
	}
	m.voters, m.destination = len(m.peers), destinationOf(env.Config, name)
	m.openStore()
	return m
}

// SetMembers replaces the file's list, which voids the pointers from Peer. The
// settings count a majority of voters; others are only listened to.
func (m *Member) SetMembers(voters, others []string) {
	var peers []Peer
	for _, name := range slices.Concat(voters, others, []string{m.Name}) {
		if !slices.ContainsFunc(peers, func(p Peer) bool { return p.Name == name }) {
			peers = append(peers, *cmp.Or(m.Peer(name), &Peer{Name: name}))
		}
	}
	m.peers, m.voters = peers, len(voters)
	if err := m.Settings.SetMembers(voters); err != nil {
		panic(err) // A quorum never loses its last voter.
	}
}

// Peer returns the named member, or nil.
func (m *Member) Peer(name string) *Peer {
	for i := range m.peers {
		if m.peers[i].Name == name {
			return &m.peers[i]
		}
	}
	return nil
}

// Peers returns the members that are up.
func (m *Member) Peers() (up []Peer) {
	for _, p := range m.peers {
		if p.Up {
			up = append(up, p)
		}
	}
	return up
}

// Timeout is the number of beats that a primary may miss.
func (m *Member) Timeout() int { return m.Config.Failover.PrimaryMisses }

// Live reports whether p has been heard within the timeout.
func (m *Member) Live(p *Peer) bool { return p.Up && p.Silence <= m.Timeout() }

// Heeds reports whether p is up, and has shown lately that it hears us too.
func (m *Member) Heeds(p *Peer) bool {
	age := min(uint64(m.Config.Failover.BackupMisses), m.beats-1, freshBeats-1)
	return p.Up && p.Echoed >= m.issued[(m.beats-age)%freshBeats]
}

// Listening reports whether the member is too new to take or grant a role.
func (m *Member) Listening() bool { return m.beats <= uint64(m.Timeout()) }

// Beats returns the number of beats so far.
func (m *Member) Beats() uint64 { return m.beats }

// Challenge returns this beat's challenge.
func (m *Member) Challenge() wire.Challenge { return m.base + wire.Challenge(m.beats) }

// Age returns how many beats ago c was our challenge, if it was one lately.
func (m *Member) Age(c wire.Challenge) (beats int, ours bool) {
	age := uint64(m.Challenge() - c)
	return int(age), age < min(m.beats, freshBeats)
}

// Beat does what is due, and reports whether that included a beat. However late
// that is, it counts once.
func (m *Member) Beat(now mono.Time) bool {
	m.tickStore(now)
	if now < m.beatAt {
		return false
	}
	beat := m.Config.Failover.Beat
	m.beatAt = m.beatAt.Add(beat)
	if m.beatAt <= now {
		m.beatAt = now.Add(beat)
	}
	m.beats++
	m.issued[m.beats%freshBeats] = now
	for i := range m.peers {
		p := &m.peers[i]
		p.Silence++
		if p.Silence > m.Config.Failover.BackupMisses {
			m.MarkDown(p)
		}
	}
	m.expireCommands()
	return true
}

// NextBeat returns when Beat is next due.
func (m *Member) NextBeat() mono.Time { return min(m.beatAt, m.Settings.Deadline()) }

// MarkDown marks p as down until it is heard again.
func (m *Member) MarkDown(p *Peer) {
	if p.Up {
		p.Up = false
		m.Events.Push(report.Event{Kind: report.KindMemberDown, Member: p.Name})
	}
}

// Hello starts a datagram to the other members.
func (m *Member) Hello() {
	h := &m.hello
	*h = wire.Hello{Name: []byte(m.Name), Started: m.started, Listening: m.Listening(), Challenge: m.Challenge(), Echoes: h.Echoes[:0],
		Destination: m.destination, Astray: m.Astray(), Tenure: m.latest}
	for _, e := range m.heard {
		h.Echoes = append(h.Echoes, e.challenge)
	}
	m.heard = m.heard[:0]
	m.Send(ToMembers, wire.KindHello, h)
	m.Settings.SendDigest(&m.Stored)
}

// Receive takes a control datagram. It deals with hellos, settings and operators'
// commands, and passes each other record on if it comes from a live member.
func (m *Member) Receive(now mono.Time, d *wire.Datagram, record func(from *Peer, kind wire.Kind, body []byte)) {
	var from *Peer
	for i := range m.peers {
		if p := &m.peers[i]; p.Sender == d.Sender && d.Counter > p.counter {
			from, p.counter = p, d.Counter
		}
	}
	for kind, body, ok := d.Records.Next(); ok; kind, body, ok = d.Records.Next() {
		switch {
		case kind == wire.KindHello && m.hello.Decode(body):
			from = m.onHello(d, from, &m.hello)
		case kind == wire.KindCommand:
			m.onCommand(d, body)
		case from != nil && settings.Owns(kind):
			m.Settings.Receive(now, from.Name, kind, body, &m.Stored)
		case from != nil:
			record(from, kind, body)
		}
	}
}

func (m *Member) onHello(d *wire.Datagram, p *Peer, h *wire.Hello) *Peer {
	m.willEcho(echo{d.Sender, h.Challenge})
	if p == nil {
		p = m.admit(d, h)
		if p == nil {
			return nil
		}
	}
	p.Source, p.Key, p.Silence, p.Listening = d.Source.Addr(), d.Key, 0, h.Listening
	m.hearTenure(p, h)
	for _, c := range h.Echoes {
		if age, ours := m.Age(c); ours {
			p.Echoed = max(p.Echoed, m.issued[(m.beats-uint64(age))%freshBeats])
		}
	}
	if !p.Up {
		p.Up = true
		m.Events.Push(report.Event{Kind: report.KindMemberUp, Member: p.Name})
	}
	return p
}

func (m *Member) willEcho(e echo) {
	for i := range m.heard {
		if m.heard[i].sender == e.sender {
			m.heard[i] = e
			return
		}
	}
	if len(m.heard) < wire.MaxEchoes {
		m.heard = append(m.heard, e)
	} else {
		m.heard[m.Rand.IntN(wire.MaxEchoes)] = e
	}
}

// admit lets a new process take its name's place, if it is live and the name free.
func (m *Member) admit(d *wire.Datagram, h *wire.Hello) *Peer {
	p := m.Peer(string(h.Name))
	if p == nil || p.Sender == d.Sender || !m.echoesOurs(h, p.admitted) {
		m.Unproven++
		return nil
	}
	other := nameClaim{h.Listening, h.Started, d.Sender}
	if p.Name == m.Name {
		m.onRival(d, other)
		return nil
	}
	if m.Live(p) && !other.outranks(nameClaim{p.Listening, p.started, p.Sender}) {
		return nil
	}
	p.Sender, p.counter, p.started, p.admitted = d.Sender, d.Counter, h.Started, m.beats
	return p
}

// echoesOurs ignores challenges from before the given beat, which a recording of a
// process that has since been replaced could echo.
func (m *Member) echoesOurs(h *wire.Hello, since uint64) bool {
	for _, c := range h.Echoes {
		if age, ours := m.Age(c); ours && m.beats-uint64(age) >= since {
			return true
		}
	}
	return false
}

// A nameClaim is what decides between two processes with one name. Everyone ranks
// two claims alike.
type nameClaim struct {
	listening bool
	started   int64
	sender    wire.Sender
}

func (c nameClaim) outranks(other nameClaim) bool {
	switch {
	case c.listening != other.listening:
		return other.listening
	case c.started != other.started:
		return c.started < other.started
	}
	return string(c.sender[:]) < string(other.sender[:])
}

func (m *Member) onRival(d *wire.Datagram, rival nameClaim) {
	switch {
	// Between two that both still listen, each might see the other finish first.
	case !rival.listening && rival.outranks(nameClaim{m.Listening(), m.started, m.Self}):
		m.yielded = d.Source.Addr()
	case m.rival != d.Sender:
		m.rival = d.Sender
		m.Events.Push(report.Event{Kind: report.KindDuplicate, Member: m.Name,
			Reason: fmt.Sprintf("a second process at %s uses this name", d.Source.Addr())})
	}
}

// Yielded returns the address of another process that has a better claim to our
// name. If there is one, the driver must stop.
func (m *Member) Yielded() (netip.Addr, bool) { return m.yielded, m.yielded.IsValid() }
