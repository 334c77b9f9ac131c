package sim

import (
	"fmt"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A plan is the shape that the seed gives a run. Each run leaves most faults out,
// so that the ones it has are not drowned by the rest.
type plan struct {
	storm     time.Duration
	faults    []fault
	faultGap  time.Duration
	loss      float64
	duplicate float64
	reorder   float64
	delay     time.Duration
	inbox     int // A socket holds so many datagrams.

	terminals, streams int
	requests           int // Each terminal sends so many.
	window             int
	largest            int // No body is larger.
	lazyReaders        bool
	hostile            bool // One more terminal forges what it can.

	oneAtATime bool
	handling   time.Duration
	events     float64
	rewriting  bool
	connector  bool // The nodes call the handler themselves, and the upstream is idle.
	deadlines  bool // Some of their requests have deadlines. Clocks then disagree, but do not drift.
	tills      bool // Each terminal also makes sales under idempotency keys.
	journal    bool
	named      bool // Each terminal also delivers a file on a named stream.
	syncing    time.Duration

	quorum     int     // A quorum has so many nodes. It is zero for a pair.
	span       int     // A quorum's log grows by this much between snapshots.
	handOver   float64 // This share of the streams waits only for acceptance.
	maxLetters int     // It limits a quorum's dead letters. Zero means the default.
	replacing  bool    // Its nodes may lose their disks.

	jobs      time.Duration // A replica's job takes up to twice so long.
	overdue   float64       // A replica's turn is found to be over with this chance.
	pipelined bool          // A quorum's connector makes a stream's calls without waiting.
}

func (w *world) build() {
	p := &w.plan
	*p = plan{
		storm:     pick(w, 200*time.Millisecond, 400*time.Millisecond, 800*time.Millisecond),
		faultGap:  pick(w, 30*time.Millisecond, 100*time.Millisecond, 300*time.Millisecond),
		loss:      pick(w, 0, 0, 0.01, 0.1, 0.3),
		duplicate: pick(w, 0, 0, 0.1),
		reorder:   pick(w, 0, 0, 0.02, 0.3),
		delay:     pick(w, 50*time.Microsecond, 500*time.Microsecond, 3*time.Millisecond),
		inbox:     pick(w, 24, 180, 4000),

		terminals: pick(w, 1, 1, 2, 4), streams: pick(w, 1, 1, 3, 8),
		requests: pick(w, 20, 100, 400), window: pick(w, 1, 8, 64, 4096),
		largest:     pick(w, 16, 16, 200, 200, 3000, 3000, 20_000),
		lazyReaders: w.chance(0.3), hostile: w.chance(0.2),

		oneAtATime: w.chance(0.5), handling: pick(w, 0, 0, time.Millisecond, 30*time.Millisecond),
		events: pick(w, 0, 0.3), rewriting: w.chance(0.4), connector: w.chance(0.2), tills: w.chance(0.3),
	}
	// Keep runs short: many small ones find more than a few large ones.
	switch {
	case w.chance(0.01):
		p.largest, p.requests = wire.MaxBody, 12
	case p.largest > 3000, p.handling > time.Millisecond, p.window == 1:
		p.requests = min(p.requests, 80/p.terminals)
	default:
		p.requests /= p.terminals
	}
	for _, f := range faults {
		if w.chance(0.5) {
			p.faults = append(p.faults, f)
		}
	}
	p.tills = p.tills || p.connector
	if w.replicated() {
		w.planReplicas()
	}
	p.deadlines = p.tills && w.chance(0.5)
	w.planJournal()
	w.planQuorum()
	operated := w.chance(0.25)
	p.replacing = p.quorum > 1 && !operated && w.chance(0.4) // The checks of settings assume that disks last.
	w.configure()
	w.logf("%+v\n%+v", *p, *w.cfg)
	w.populate()
	if operated || p.journal { // The members remember a journal in their settings.
		w.operators = newOperators(w)
	}
	if operated {
		w.operators.start()
	}
}

// populate makes the hosts and the network between them.
func (w *world) populate() {
	p := &w.plan
	w.upstream = newUpstream(w)
	for _, n := range w.cfg.Nodes {
		if p.quorum > 0 {
			w.addQuorumNode(n.Name)
		} else {
			w.addPairNode(n.Name)
		}
	}
	for _, a := range w.cfg.Arbiters {
		w.arbiters = append(w.arbiters, newArbiter(w, a.Name))
	}
	for i := range p.terminals {
		w.terminals = append(w.terminals, newTerminal(w, fmt.Sprint("t", i)))
	}
	if p.hostile {
		w.hostile = newHostile(w)
	}
	w.network.init(w)
}

func (w *world) configure() {
	const beat = 10 * time.Millisecond
	w.cfg = &config.Config{
		Cluster:   w.rand.Uint32(),
		Network:   config.Network{MTU: pick(w, 576, 1500, 1500, 9000)},
		Upstream:  config.Upstream{StreamTimeout: pick(w, 500*time.Millisecond, 10*time.Second, 10*time.Second)},
		Failover:  config.Failover{Beat: beat, PrimaryMisses: 5, BackupMisses: 20, GrantValidity: 5 * beat},
		Limits:    config.Limits{Streams: 1000, QueueBytes: pick(w, 5<<20, 256<<20), IdempotencyBytes: 8 << 20},
		Connector: config.Connector{Deduplicates: w.plan.connector && w.chance(0.4)},
		Nodes:     []config.Node{{Name: "a"}, {Name: "b"}},
		Arbiters:  []config.Arbiter{{Name: "x", Weight: 2}, {Name: "y", Weight: 1}}[:pick(w, 1, 2)],
	}
	if w.cfg.Upstream.StreamTimeout < time.Second && w.chance(0.5) {
		w.cfg.Limits.Streams = 4 // Only where the streams of dead terminals soon make room.
	}
	if w.plan.quorum > 0 {
		w.configureQuorum()
	}
	w.keys = seal.Keys{Data: seal.Keyring{Send: seal.Key{1}}, Control: seal.Keyring{Send: seal.Key{2}}}
}
