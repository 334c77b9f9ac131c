package quorum

import (
	"errors"
	"io"
	stdlog "log"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// entryBytes is where an entry, or a message of several, takes no more runs.
	entryBytes = 256 << 10
	// inFlightBytes bounds what a follower has been sent and not acknowledged.
	inFlightBytes = 4 << 20
	// maxUnsynced is how far a node runs ahead of its disk.
	maxUnsynced = 32 << 20
)

var errRolledBack = errors.New("this node's log lacks entries that it has acknowledged, so its state directory was put back or its disk does not sync: move the directory away, and replace this member")

// A held message waits until a batch is durable.
type held struct {
	batch   journal.Number
	message *pb.Message
}

type consensus struct {
	raft     *raft.RawNode
	soft     raft.SoftState
	applied  uint64
	safe     uint64 // This is the last entry applied that no crash can lose.
	applying op     // It is kept here so that applying an entry allocates nothing.
	// These are apart, so that a slow sync of entries holds up no append.
	afterVote, afterEntries container.FIFO[held]
}

func (m *Machine) startRaft() {
	var err error
	m.raft, err = raft.NewRawNode(&raft.Config{
		ID: m.log.hard.id, Storage: storage{&m.log, m.state.roster}, Applied: m.applied,
		// Only a leader is ticked, so this is how long it serves without a majority.
		ElectionTick: m.Config.Failover.BackupMisses, HeartbeatTick: 1,
		PreVote: true, CheckQuorum: true, AsyncStorageWrites: true, DisableProposalForwarding: true, StepDownOnRemoval: true,
		MaxSizePerMsg: entryBytes, MaxInflightMsgs: 256, MaxInflightBytes: inFlightBytes, MaxCommittedSizePerReady: inFlightBytes,
		Logger: &raft.DefaultLogger{Logger: stdlog.New(io.Discard, "", 0)},
	})
	if err != nil {
		panic(err)
	}
}

func (m *Machine) leading() bool { return m.soft.RaftState == raft.StateLeader }

// step gives Raft a message. It refuses only those from nodes that are no members.
func (m *Machine) step(message *pb.Message) { _ = m.raft.Step(message) }

// onMessage takes a message from another node.
func (m *Machine) onMessage(from *peer, message *pb.Message) {
	h := &m.log.hard
	if message.GetTo() != h.id || message.GetFrom() != from.id || from.incarnation != m.state.incarnation && from.incarnation != 0 && m.state.incarnation != 0 {
		return
	}
	switch message.GetType() {
	case pb.MsgVoteResp, pb.MsgPreVoteResp:
		m.onVote(message)
		return
	case pb.MsgHeartbeatResp:
		from.prompted = true
	case pb.MsgHeartbeat, pb.MsgApp, pb.MsgSnap:
		if message.GetTerm() >= h.term && !m.onLeader(message) {
			return
		}
	case pb.MsgAppResp:
		from.onAcknowledged(m.now, message.GetIndex())
	case pb.MsgVote, pb.MsgPreVote, pb.MsgTimeoutNow:
	default:
		return
	}
	m.step(message)
}

// onLeader reports whether a current leader's message is fit for Raft.
func (m *Machine) onLeader(message *pb.Message) bool {
	for i, e := range message.GetEntries() {
		if e.GetIndex() != message.GetIndex()+1+uint64(i) { // Raft would panic.
			m.counts.Malformed++
			return false
		}
	}
	m.resetElection()
	if message.GetType() == pb.MsgHeartbeat && message.GetCommit() > m.log.last() {
		m.err = errRolledBack
	}
	if message.GetType() == pb.MsgSnap {
		var st state
		if !st.decode(message.GetSnapshot().GetData()) {
			m.err = errUnreadable
			return false
		}
		// Raft takes no snapshot that leaves us out, as one from before we joined does.
		conf := st.roster.conf()
		if id := m.log.hard.id; st.roster.withID(id).id == 0 {
			conf.Learners = append(conf.Learners, id)
		}
		pb.EnsureSnapshot(message.Snapshot).Metadata.ConfState = conf
	}
	return m.err == nil
}

// runRaft does all that Raft has to do, and all that the disk now allows.
func (m *Machine) runRaft(now mono.Time) {
	m.release()
	for m.err == nil && m.raft.HasReady() {
		ready := m.raft.Ready()
		for _, message := range ready.Messages {
			if message.GetType() == pb.MsgStorageAppend {
				m.store(message)
			}
		}
		if ready.SoftState != nil {
			m.onRole(now, *ready.SoftState)
		}
		for _, message := range ready.Messages {
			switch message.GetType() {
			case pb.MsgStorageApply:
				for _, e := range message.Entries {
					m.apply(e)
				}
			case pb.MsgStorageAppend:
			default:
				m.hold(message)
			}
			for _, response := range message.Responses {
				m.hold(response)
			}
		}
		m.release()
	}
	m.log.evict(m.applied)
}

func (m *Machine) store(message *pb.Message) {
	l := &m.log
	was := l.hard
	if message.Term != nil {
		l.hard.term, l.hard.vote, l.hard.commit = message.GetTerm(), message.GetVote(), message.GetCommit()
	}
	if s := message.Snapshot; s != nil {
		l.restore(snapshot{index: s.Metadata.GetIndex(), term: s.Metadata.GetTerm(), data: s.Data})
		m.adopt()
		m.counts.Restored++
	}
	for _, e := range message.Entries {
		l.append(e)
	}
	if l.hard.term != was.term {
		m.ballotAt, m.urgent = m.now, true // Others hear of the ballot before our disk does.
	}
	if l.hard.term != was.term || l.hard.vote != was.vote {
		l.saveVote()
	} else if len(message.Entries) > 0 {
		l.saveHard() // The commit index is not worth a sync of its own.
	}
}

// hold decides what a message must wait for. This is all that quorum.ack changes.
func (m *Machine) hold(message *pb.Message) {
	l := &m.log
	switch kind := message.GetType(); {
	case raft.IsLocalMsgTarget(message.GetFrom()):
		m.step(message) // The log can be read back before it is synced.
	case kind == pb.MsgHeartbeatResp, kind == pb.MsgHeartbeat && !m.diskHangs():
		m.sendMessage(message) // These promise nothing, and a slow disk must not pass for a dead node.
	case kind == pb.MsgAppResp && l.hard.memory && l.unsynced() < maxUnsynced:
		m.afterEntries.Push(held{l.mustSync, message})
	case kind == pb.MsgAppResp:
		m.afterEntries.Push(held{l.awaitAll(), message})
	case (kind == pb.MsgApp || kind == pb.MsgSnap) && l.hard.memory && !m.state.roster.withID(message.GetTo()).voter:
		// An election does not ask learners, so none may hold what every voter could lose.
		m.afterEntries.Push(held{l.awaitAll(), message})
	default:
		if (kind == pb.MsgVoteResp || kind == pb.MsgPreVoteResp) && !message.GetReject() {
			m.onGrant(message)
		}
		m.afterVote.Push(held{l.voted, message})
	}
}

func (m *Machine) release() {
	for _, queue := range [...]*container.FIFO[held]{&m.afterVote, &m.afterEntries} {
		for queue.Len() > 0 && queue.At(0).batch <= m.log.synced.batch {
			message := queue.Pop().message
			switch {
			case queue.Len() > 0 && queue.At(0).batch <= m.log.synced.batch && supersedes(queue.At(0).message, message):
			case message.GetTo() != m.log.hard.id:
				m.sendMessage(message)
			case message.GetType() == pb.MsgAppResp:
				m.step(message)
			default:
				m.onVote(message)
			}
		}
	}
}

// supersedes reports whether an acknowledgement says all that an earlier one does.
func supersedes(next, earlier *pb.Message) bool {
	acknowledges := func(m *pb.Message) bool { return m.GetType() == pb.MsgAppResp && !m.GetReject() }
	return acknowledges(next) && acknowledges(earlier) &&
		next.GetTo() == earlier.GetTo() && next.GetTerm() == earlier.GetTerm() && next.GetIndex() >= earlier.GetIndex()
}

// adopt takes the state from the log's base.
func (m *Machine) adopt() {
	base := m.log.base
	if !m.state.decode(base.data) {
		m.err = errUnreadable
	}
	m.checkBackend()
	m.applied, m.unpinned, m.snapshots = base.index, base.index, nil
	m.onRoster()
}

func (m *Machine) apply(e *pb.Entry) {
	if m.err != nil {
		return
	}
	m.applied = e.GetIndex()
	if !m.log.hard.memory || needsSync(e) {
		m.safe = m.applied
	}
	var ok bool
	if e.GetType() == pb.EntryNormal {
		ok = m.applying.each(e.Data, m.applyOp)
	} else {
		ok = m.applyChange(e.Data)
	}
	if !ok {
		m.err = errUnreadable
	}
	m.takeSnapshot()
}

func (m *Machine) applyOp(o *op, end int) {
	s, ended := m.state.apply(o, m.applied, end)
	if m.leader != nil {
		m.leader.onApplied(o, s, ended)
	}
}

// applyChange takes a change of members, which carries the whole new roster.
func (m *Machine) applyChange(data []byte) bool {
	var change pb.ConfChange
	err := proto.Unmarshal(data, &change)
	r := wire.Read(change.Context)
	next := readRoster(&r)
	if err != nil || !r.OK() {
		return false
	}
	m.state.roster = next
	if id := change.GetNodeId(); change.GetType() == pb.ConfChangeRemoveNode && id != 0 {
		m.state.removed = append(m.state.removed, id)
	}
	if m.raft != nil {
		m.raft.ApplyConfChange(&change)
		m.log.saveVote() // This saves the commit index, so that a restart does not undo it.
	}
	m.onRoster()
	return true
}
