package quorum

import (
	"math"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/understudy-ha/understudy/internal/wire"
)

// Raft's messages have an encoding of their own, because each of their fields is a
// pointer, for which protobuf would allocate on every request's way.

func appendMessage(b []byte, m *pb.Message) []byte {
	b = append(b, byte(m.GetType()))
	for _, n := range [...]uint64{m.GetTo(), m.GetFrom(), m.GetTerm(), m.GetLogTerm(), m.GetIndex(), m.GetCommit(), m.GetRejectHint()} {
		b = wire.AppendUvarint(b, n)
	}
	b = wire.AppendUvarint(wire.AppendBytes(wire.AppendBool(b, m.GetReject()), m.Context), len(m.Entries))
	for _, e := range m.Entries {
		b = wire.AppendBytes(append(wire.AppendUvarint(b, e.GetTerm()), byte(e.GetType())), e.Data)
	}
	if m.GetType() == pb.MsgSnap {
		at := m.Snapshot.GetMetadata()
		b = append(wire.AppendUvarint(wire.AppendUvarint(b, at.GetIndex()), at.GetTerm()), m.Snapshot.GetData()...)
	}
	return b
}

// A decodedMessage holds a message together with what its fields point to.
type decodedMessage struct {
	message                                            pb.Message
	kind                                               pb.MessageType
	to, from, term, logTerm, index, commit, rejectHint uint64
	reject                                             bool
}

type decodedEntry struct {
	entry       pb.Entry
	index, term uint64
	kind        pb.EntryType
}

// decodeMessage returns a message that borrows nothing from data, and whether it is well formed.
func decodeMessage(data []byte) (*pb.Message, bool) {
	r := wire.Read(data)
	d := &decodedMessage{kind: pb.MessageType(r.Byte()), to: r.Uvarint(), from: r.Uvarint(), term: r.Uvarint(),
		logTerm: r.Uvarint(), index: r.Uvarint(), commit: r.Uvarint(), rejectHint: r.Uvarint(), reject: r.Bool()}
	d.message = pb.Message{Type: &d.kind, To: &d.to, From: &d.from, Term: &d.term, LogTerm: &d.logTerm, Index: &d.index,
		Commit: &d.commit, RejectHint: &d.rejectHint, Reject: &d.reject, Context: readCopy(&r)}
	m := &d.message
	for i := range uint64(r.UpTo(r.Len())) {
		e := &decodedEntry{index: d.index + 1 + i, term: r.Uvarint(), kind: pb.EntryType(r.Byte())}
		e.entry = pb.Entry{Index: &e.index, Term: &e.term, Type: &e.kind, Data: readCopy(&r)}
		m.Entries = append(m.Entries, &e.entry)
	}
	if d.kind == pb.MsgSnap {
		s := readSnapshot(&r)
		m.Snapshot = &pb.Snapshot{Data: s.data, Metadata: &pb.SnapshotMetadata{Index: new(s.index), Term: new(s.term)}}
	}
	return m, r.OK()
}

func readCopy(r *wire.Reader) []byte { return append([]byte(nil), r.Bytes(math.MaxInt32)...) }
