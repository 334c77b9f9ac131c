package sim

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/assembly"
	"github.com/understudy-ha/understudy/internal/machine/quorum"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
)

// A quorumNode is one node of a quorum, and its disk.
type quorumNode struct {
	*nodeParty
	volume
	replicaHost
	quorum   *quorum.Machine
	crashed  bool // It has crashed, and not started since.
	stopping bool
}

// quorumTruth is what the world knows of a quorum as a whole.
type quorumTruth struct {
	committed   map[uint64]uint64           // It has the terms of the entries that a node has applied.
	digests     map[entryID]receiver.Digest // It has what a replica had after each.
	amnesia     bool                        // A majority has crashed under ack = "memory".
	replacement *quorumNode                 // It has lost its disk, and does not vote again yet.
}

func (w *world) planQuorum() {
	p := &w.plan
	if !w.replicated() && (p.connector || !w.chance(0.2)) {
		return
	}
	p.quorum, p.storm = pick(w, 1, 3, 3, 3, 3, 3, 5, 5), p.storm+500*time.Millisecond
	p.handOver, p.span = pick(w, 0, 0.5, 1), pick(w, 2<<10, 16<<10, 1<<20)
	if w.replicated() && w.chance(0.5) {
		p.span = 2 << 10
	}
	p.syncing = pick(w, 200*time.Microsecond, 5*time.Millisecond, 30*time.Millisecond)
	p.maxLetters = pick(w, 5, 0)
	w.after(0, w.tendLetters)
	if p.largest > 64<<10 {
		p.span = 1 << 20 // Otherwise a chunk of the log would be a few bytes.
	}
}

func (w *world) configureQuorum() {
	w.cfg.Quorum = config.Quorum{Ack: pick(w, config.AckDisk, config.AckMemory), BacklogBytes: pick(w, 16<<10, 1<<30)}
	w.committed = map[uint64]uint64{}
	w.cfg.Nodes, w.cfg.Arbiters = nil, nil
	if w.replicated() {
		w.configureReplicas()
	} else {
		w.cfg.Upstream.Address = address(0)
	}
	for i := range w.plan.quorum {
		w.cfg.Nodes = append(w.cfg.Nodes, config.Node{Name: string(rune('a' + i)), Address: address(1 + i)})
	}
}

func (w *world) addQuorumNode(name string) {
	n := &quorumNode{}
	n.nodeParty = w.addNode(name, n, assembly.QuorumAudiences.Hear...)
	n.owner, n.node = n.host, address(n.index)
	w.quorum = append(w.quorum, n)
}

func (n *quorumNode) boot(env machine.Env, now mono.Time) {
	w := n.w
	n.setClock()
	machines := assembly.NewQuorum(env, now, assembly.QuorumOptions{Options: n.options(), Span: w.plan.span, MaxLetters: w.plan.maxLetters,
		Replica: n.replicaOptions(env)})
	n.quorum = machines.Quorum
	n.adopt(&machines.Node)
	opts := quorum.JournalOptions
	opts.SegmentBytes = 64 << 10
	err := n.open(opts)
	if err == nil {
		err = n.quorum.Recover(n.log)
	}
	if err != nil {
		w.fail("%s cannot recover: %v", n.name, err)
	}
	n.crashed, n.stopping = false, false
	if !w.plan.replacing { // That crash could not wait for mayCrash.
		n.tempt()
	}
}

func (n *quorumNode) halt(power bool) {
	w, c := n.w, n.quorum.Counts()
	n.sumUp()
	n.haltReplica(power)
	if !power {
		n.reportDeath()
	}
	w.Marks["snapshot taken over"] += int(c.Restored)
	w.Marks["log read back"] += int(c.Pages)
	w.Marks["run moved"] += int(c.Moved)
	w.Marks["stream reopened"] += int(c.Reopened)
	if !power && (n.stopping || w.chance(0.3)) && n.close(n.quorum.Batch()) {
		return
	}
	n.crash(power)
	n.crashed = true
	if !w.storm {
		return
	}
	w.noteCrash()
	if len(n.waiting) > 0 {
		w.mark("unsynced writes lost under ack = " + string(w.cfg.Quorum.Ack))
	}
}

// inDoubt reports whether the node may lack what it has acknowledged.
func (n *quorumNode) inDoubt() bool {
	return n.w.cfg.Quorum.Ack == config.AckMemory && (n.crashed || n.quorum != nil && quorum.Recovering(n.quorum))
}

func (w *world) majorityInDoubt() bool {
	doubtful := 0
	for _, n := range w.quorum {
		if n.inDoubt() {
			doubtful++
		}
	}
	return 2*doubtful > len(w.quorum)
}

// noteCrash excuses the one loss that ack = "memory" risks.
func (w *world) noteCrash() {
	if w.majorityInDoubt() {
		w.mark("a majority lost its memory")
		w.loseEntries()
	}
}

// loseEntries excuses what follows if the end of the log is gone.
func (w *world) loseEntries() {
	w.amnesia = true
	for _, a := range w.ledger {
		a.mayBeDropped = a.handOver
		a.mayBeLost = a.mayBeLost || a.handOver
	}
	if w.replicated() {
		w.mayUndo()
	}
}

func (n *quorumNode) Advance(now mono.Time) mono.Time {
	w, m := n.w, n.quorum
	n.caller.checkServer()
	next := min(n.nodeParty.Advance(now), n.caller.advance(now))
	if err := m.Err(); err != nil {
		if !n.excuses(err) {
			w.fail("%s cannot go on: %v", n.name, err)
		}
		return mono.Never
	}
	n.tendReplica()
	index, term := m.Applied()
	if was, known := w.committed[index]; known && was != term && !w.amnesia {
		w.fail("%s applied entry %d of term %d, where one of term %d was committed", n.name, index, term, was)
	}
	w.committed[index] = term
	if m.BatchDue() {
		n.submit(m.Batch(), m.Durable)
	}
	if page := m.NextPage(); page != nil {
		n.after(w.upTo(w.plan.syncing), func() { n.read(page) })
	}
	if n.stopping && m.Stopped() {
		n.after(0, n.stop)
	}
	return next
}

func (n *quorumNode) read(page *quorum.Page) {
	reader := n.log.NewReader()
	if err := page.Read(reader); err != nil {
		n.w.fail("%s cannot read its log back: %v", n.name, err)
	}
	_ = reader.Close()
	n.quorum.Paged(page)
}

func (n *quorumNode) command() {
	if n.w.chance(0.5) {
		_ = n.quorum.Switchover()
		return
	}
	n.terminate()
	n.after(400*time.Millisecond, n.stop)
}

// terminate is a SIGTERM. The process is restarted once its machine says so.
func (n *quorumNode) terminate() {
	n.stopping = true
	n.quorum.Stop()
	n.kick()
}

func (n *quorumNode) stop() {
	n.kill(false)
	if n.w.storm {
		n.w.during(n.start)
	} else {
		n.start()
	}
}

func (w *world) stillStopping() string {
	for _, n := range w.quorum {
		if n.up && n.stopping {
			return n.name + " is still stopping"
		}
	}
	return ""
}

// strand leaves the newest entries with the leader alone: one follower misses
// them, and the other crashes just after it has acknowledged them, if it does
// so without waiting for its slow disk.
func (w *world) strand() {
	i := slices.IndexFunc(w.quorum, func(n *quorumNode) bool { return n.up && n.quorum.Primary() })
	if i < 0 || len(w.quorum) != 3 {
		return
	}
	leader, holder := w.quorum[i], w.quorum[(i+1)%3]
	mend := w.network.cut(leader.host, w.quorum[(i+2)%3].host, everything)
	holder.stall = 60 * time.Millisecond
	for _, t := range w.terminals {
		t.after(0, func() { pick(w, t.users...).want(1) })
	}
	w.after(w.upTo(holder.stall), func() {
		holder.stall = 0
		mend()
		if w.storm && w.mayCrash() {
			w.cutOff(leader.host, controlOnly, true)
			holder.kill(true)
			holder.start()
		}
	})
}

// shortOfVoters says what keeps the quorum from its full strength.
func (w *world) shortOfVoters() string {
	for _, n := range w.quorum {
		if !n.up || n.stopping || n.quorum.Standing() != report.Voter {
			return n.name + " is not a voter"
		}
	}
	if w.replacement != nil {
		return w.replacement.name + " has not been replaced"
	}
	return ""
}

// shortOfCopies says whether a minority holds the only copies of the replicated state.
func (w *world) shortOfCopies() string {
	copies := 0
	for _, n := range w.quorum {
		if n.up && (!w.replicated() || !n.status().Quorum.Replica.Restoring) {
			copies++
		}
	}
	if copies <= len(w.quorum)/2 {
		return "a majority is restoring"
	}
	return ""
}

// damageMinority kills nodes and cuts the ways to and from them, but leaves a
// majority whole.
func (w *world) damageMinority() {
	w.await(patience, func() string { return cmp.Or(w.shortOfVoters(), w.shortOfCopies()) })
	for _, i := range w.rand.Perm(len(w.nodes))[:len(w.nodes)/2] {
		victim := w.nodes[i].host
		if w.chance(0.4) {
			victim.kill(w.chance(0.5))
		}
		for _, other := range w.members() {
			if w.chance(0.5) {
				w.network.cut(victim, other, controlOnly)
			}
			if w.chance(0.5) {
				w.network.cut(other, victim, controlOnly)
			}
		}
	}
}

// termWillRise reports whether a node that is away will bring a later term back,
// as after a handover that it was cut off in, or a crash that left it in doubt.
func (w *world) termWillRise() bool {
	var leading, highest uint64
	for _, n := range w.quorum {
		term := n.status().Epoch
		if n.up && n.quorum.Primary() {
			leading = term
		} else if n.inDoubt() {
			term++
		}
		highest = max(highest, term)
	}
	return highest > leading
}

// disagreement is for when all is quiet: every node must have come to the same state.
func (w *world) disagreement() string {
	var first string
	for _, n := range w.quorum {
		if unsettled := n.replicaUnsettled(); unsettled != "" {
			return unsettled
		}
		s := n.status()
		state := fmt.Sprint(s.Quorum.Applied, s.Quorum.Members, s.Quorum.Backlog, s.Quorum.BacklogBytes, s.Quorum.DeadLetters, s.Streams)
		if first == "" {
			first = state
		} else if state != first {
			return fmt.Sprintf("%s has the state %s, and %s has %s", w.quorum[0].name, first, n.name, state)
		}
	}
	return w.shortOfVoters()
}

func address(index int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, 0, byte(index + 1)}), 7000)
}
