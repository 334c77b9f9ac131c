package quorum

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
)

// Raft's own election timer draws on a global source of randomness, so no seed
// could replay it. Followers are never ticked; this timer calls Campaign instead.
type election struct {
	quiet    int // So many beats have passed since a leader was heard.
	electAt  mono.Time
	ballotAt mono.Time // A node was last seen to begin a term then.
	tries    int
	ballot   ballot
	awaiting []*pb.Message // These are the ballot's grants from recovering nodes.
	granted  []uint64
	death    death
	// lossyTerm could be won only with recovering nodes' votes, so committed entries may be gone.
	lossyTerm  uint64
	lossNotice *pb.Entry // It is the opLead of the last such term.
}

type ballot struct {
	kind pb.MessageType
	term uint64
}

// recoveringGrant marks the vote of a node that may have lost entries.
const recoveringGrant = "recovering"

// recovering reports whether the log may lack entries that this node acknowledged.
// It has them all again once it holds an entry of a later term: that term's leader
// was elected without trusting it, and logs that share an entry share all before.
func (m *Machine) recovering() bool {
	l := &m.log
	return l.hard.lossTerm > 0 && l.term(l.last()) <= l.hard.lossTerm
}

func (m *Machine) resetElection() { m.quiet, m.tries, m.electAt = 0, 0, mono.Never }

func (m *Machine) beats(n int) time.Duration { return time.Duration(n) * m.Config.Failover.Beat }

func (m *Machine) upTo(beats int) time.Duration {
	return time.Duration(m.Rand.Int64N(int64(m.beats(beats))))
}

func (m *Machine) tickElection(now mono.Time) {
	if m.leading() {
		m.raft.Tick()
		return
	}
	m.quiet++
	if m.quiet <= m.Timeout() {
		return
	}
	_ = m.raft.ForgetLeader() // Otherwise we would ignore every candidate. It cannot fail.
	// A node that is drained or far behind leads only if no other will.
	if m.electAt == mono.Never && (!m.drained && m.caughtUp() || m.quiet > 2*m.Config.Failover.BackupMisses) {
		m.electAt = now.Add(m.upTo(2))
	}
}

func (m *Machine) campaign(now mono.Time) {
	const longestPause = 10
	if now < m.electAt && !m.succeedsDeadLeader() {
		return
	}
	m.electAt = now.Add(m.beats(2+min(m.tries, longestPause)) + m.upTo(3))
	// A new ballot would void one whose votes are still on their way to the disks.
	if m.log.voted > m.log.synced.batch || now.Sub(m.ballotAt) < m.ballotTime() {
		return
	}
	if !m.stopping && !m.Astray() && m.state.roster.withID(m.log.hard.id).voter {
		m.tries, m.ballot = m.tries+1, ballot{}
		_ = m.raft.Campaign() // It cannot fail.
	}
}

func (m *Machine) onRole(now mono.Time, soft raft.SoftState) {
	led := m.leading()
	m.soft = soft
	switch {
	case m.leading() && !led:
		m.resetElection()
		m.proposeTerm()
	case soft.RaftState == raft.StateCandidate:
		m.electAt = now.Add(m.beats(m.Timeout()+m.tries) + m.upTo(3))
	case led && !m.leading():
		m.stepDown()
		if soft.Lead == raft.None && m.log.hard.vote == raft.None {
			m.electAt = now // Nobody stands against us: a node has come back with a higher term.
		}
	}
}

func (m *Machine) onGrant(vote *pb.Message) {
	if m.recovering() {
		vote.Context = []byte(recoveringGrant)
	}
	if vote.GetType() == pb.MsgVoteResp && vote.GetTo() != m.log.hard.id {
		m.resetElection()
	}
}

// onVote counts the grants of recovering nodes only if every voter grants. The winner's log is
// then the best that is left anywhere, and no wait could improve on that.
func (m *Machine) onVote(vote *pb.Message) {
	if vote.GetReject() {
		m.step(vote)
		return
	}
	if b := (ballot{vote.GetType(), vote.GetTerm()}); b != m.ballot {
		m.ballot, m.granted, m.awaiting = b, nil, nil
	}
	m.granted = append(m.granted, vote.GetFrom())
	if string(vote.Context) == recoveringGrant {
		m.awaiting = append(m.awaiting, vote)
	} else {
		m.step(vote)
	}
	if slices.ContainsFunc(m.state.roster, func(s rosterEntry) bool { return s.voter && !slices.Contains(m.granted, s.id) }) {
		return
	}
	if len(m.awaiting) > 0 && vote.GetType() == pb.MsgVoteResp && m.raft.BasicStatus().RaftState != raft.StateLeader {
		m.lossyTerm = vote.GetTerm()
	}
	for _, grant := range m.awaiting {
		m.step(grant)
	}
	m.awaiting = nil
}

// raiseTerm ends a term that the upstream would refuse, as after a second founding
// under one cluster id. To raise the term is always safe.
func (m *Machine) raiseTerm(term uint64) {
	if m.leading() && term > m.log.hard.term {
		id := m.log.hard.id
		m.step(&pb.Message{Type: pb.MsgAppResp.Enum(), From: &id, To: &id, Term: &term})
	}
}

// Standing returns what this node may do, as far as it knows.
func (m *Machine) Standing() report.Standing {
	switch s := m.state.roster.withID(m.log.hard.id); {
	case s.id == 0:
		return report.Outsider
	case s.voter && m.recovering():
		return report.Recovering
	default:
		return s.standing()
	}
}
