// Package assembly wires a node's machines together, for the node's shell and for
// the simulator alike. From the outside in, a datagram passes the contacts, the
// presence layer, the finder of narrow paths, the connector if there is one, and the
// pair's or the quorum's machine.
package assembly

import (
	"time"

	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/contact"
	"github.com/understudy-ha/understudy/internal/machine/embedded"
	"github.com/understudy-ha/understudy/internal/machine/member"
	"github.com/understudy-ha/understudy/internal/machine/pair"
	"github.com/understudy-ha/understudy/internal/machine/pathmtu"
	"github.com/understudy-ha/understudy/internal/machine/presence"
	"github.com/understudy-ha/understudy/internal/machine/quorum"
	"github.com/understudy-ha/understudy/internal/machine/relay"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/machine/trace"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// Audiences say what a node hears from the start, and what it sends.
type Audiences struct{ Hear, Send []wire.Audience }

// These are the audiences of each kind of node. A pair's node sends to the request and confirm
// groups to answer pings, and to the latter also its connector's facts.
var (
	PairAudiences = Audiences{
		Hear: []wire.Audience{wire.Control, wire.Requests, wire.Confirms},
		Send: []wire.Audience{wire.Control, wire.Forwards, wire.Responses, wire.Requests, wire.Confirms},
	}
	QuorumAudiences = Audiences{
		Hear: []wire.Audience{wire.Control, wire.Requests, wire.Confirms},
		Send: []wire.Audience{wire.Control, wire.Forwards, wire.Responses},
	}
)

// Options are what a node of either kind is started with.
type Options struct {
	Name      string
	Version   string
	Started   time.Time
	Host      presence.Host
	WatchPort uint16          // The kernel reports this process's death on that TCP port, unless it is zero.
	Processor relay.Processor // Nil passes every request.
	Trace     *trace.Log      // Without one, nothing is recorded.
}

// A Core is what the pair's machine and the quorum's have in common.
type Core interface {
	Primary() bool
	Status(*report.Member)
	Switchover() error
	// Stop hands the role over if it can. The driver carries on until Stopped.
	Stop()
	Stopped() bool
	// Watch names the process whose death the driver should report to PeerDied.
	Watch() member.Watch
	PeerDied(wire.Sender)
}

// A Node is a whole node. Its driver passes datagrams and turns to the node
// itself, and never to one of its parts.
type Node struct {
	*presence.Machine
	Contacts *contact.Machine
	Paths    *pathmtu.Finder
	Core     Core
	Member   *member.Member
	Relay    *relay.Relay

	ways ways
}

// Receive implements machine.Machine.
func (n *Node) Receive(now mono.Time, d *wire.Datagram) { n.Contacts.Receive(now, d) }

// Advance implements machine.Machine.
func (n *Node) Advance(now mono.Time) mono.Time { return n.Contacts.Advance(now) }

// finish puts the outer layers around inner, which is the core or wraps it.
func (n *Node) finish(env machine.Env, opts Options, audiences Audiences, overheard func() bool, inner machine.Machine) {
	n.Relay.Trace = opts.Trace
	n.Paths = pathmtu.NewFinder(env, n.peers, inner)
	n.Machine = presence.New(env, presence.Options{Party: wire.PartyMember, Name: opts.Name,
		Version: opts.Version, Send: audiences.Send, Host: opts.Host}, n.Paths)
	n.Contacts = contact.New(env, contact.Options{Overheard: overheard,
		Settings: func() *settings.Snapshot { return n.Member.Settings.Snapshot() }}, n.Machine)
}

// PairOptions are what a node of a pair is started with.
type PairOptions struct {
	Options
	Connector *Connector // It is nil if the upstream speaks the protocol.
}

// A Pair is one node of a pair.
type Pair struct {
	Node
	Pair     *pair.Machine
	Embedded *embedded.Machine // It is nil without a connector.
}

// NewPair returns a node that starts as a backup.
func NewPair(env machine.Env, now mono.Time, opts PairOptions) *Pair {
	m := pair.New(env, now, pair.Options{Name: opts.Name, Started: opts.Started, WatchPort: opts.WatchPort,
		Relay: opts.Connector.relayOptions(opts.Processor)})
	n := &Pair{Node: Node{Core: m, Member: m.Member, Relay: m.Relay}, Pair: m}
	n.ways = ways{nodes: wire.Confirms, upstream: opts.Connector == nil}
	n.finish(env, opts.Options, PairAudiences, n.peerNeedsResponses, opts.Connector.embed(env, n, now, opts.Started))
	n.Partner = n.partner
	return n
}

func (n *Pair) partner() wire.Sender {
	if other := n.Pair.Other(); n.Pair.Live(other) {
		return other.Sender
	}
	return wire.Sender{}
}

// NeedsResponses reports whether the driver should listen to the response group
// after this turn. Responses repeat the confirms, so only a backup that cannot hear
// those needs them. A connector's confirms never reach the network.
func (n *Pair) NeedsResponses() bool {
	return !n.Pair.Primary() && (n.Embedded != nil || !n.Pair.HearsUpstream())
}

// peerNeedsResponses is the primary's view of the other node's NeedsResponses. With a
// connector it does not ask whether that node lives, as one that is unheard may yet hear.
func (n *Pair) peerNeedsResponses() bool { return n.Embedded != nil || n.Pair.PeerIsDeaf() }

// QuorumOptions are what a node of a quorum is started with.
type QuorumOptions struct {
	Options
	// These are as in [quorum.Options].
	Span, MaxLetters int
	EarlierLog       string
	Replica          quorum.ReplicaOptions
}

// A Quorum is one node of a quorum.
type Quorum struct {
	Node
	Quorum *quorum.Machine
}

// NewQuorum returns a node whose machine has yet to recover its log.
func NewQuorum(env machine.Env, now mono.Time, opts QuorumOptions) *Quorum {
	m := quorum.New(env, now, quorum.Options{Name: opts.Name, Started: opts.Started, Processor: opts.Processor,
		WatchPort: opts.WatchPort, Span: opts.Span, MaxLetters: opts.MaxLetters, EarlierLog: opts.EarlierLog, Replica: opts.Replica})
	n := &Quorum{Node: Node{Core: m, Member: m.Member, Relay: m.Relay}, Quorum: m}
	n.ways = ways{nodes: wire.Control, upstream: env.Config.Upstream.IsProcess()}
	n.finish(env, opts.Options, QuorumAudiences, nil, m)
	return n
}
