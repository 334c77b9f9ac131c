package quorum

import (
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

func fullMessage(kind pb.MessageType) *pb.Message {
	n := func(v uint64) *uint64 { return &v }
	m := &pb.Message{Type: &kind, To: n(1 << 62), From: n(2), Term: n(3), LogTerm: n(4), Index: n(5), Commit: n(6), RejectHint: n(7), Reject: new(true)}
	switch kind {
	case pb.MsgApp:
		m.Entries = []*pb.Entry{
			{Index: n(6), Term: n(2), Type: pb.EntryNormal.Enum(), Data: []byte("ops")},
			{Index: n(7), Term: n(3), Type: pb.EntryConfChange.Enum()},
		}
	case pb.MsgSnap:
		m.Snapshot = &pb.Snapshot{Data: []byte("state"), Metadata: &pb.SnapshotMetadata{Index: n(8), Term: n(9)}}
	case pb.MsgVoteResp:
		m.Context = []byte(recoveringGrant)
	default:
	}
	return m
}

func TestMessagesSurviveTheirEncoding(t *testing.T) {
	for _, kind := range []pb.MessageType{pb.MsgApp, pb.MsgAppResp, pb.MsgSnap, pb.MsgVoteResp} {
		want := fullMessage(kind)
		data := appendMessage(nil, want)
		for size := range len(data) - len(want.Snapshot.GetData()) {
			if _, ok := decodeMessage(data[:size]); ok {
				t.Errorf("%v is taken when cut to %d bytes", kind, size)
			}
		}
		got, ok := decodeMessage(data)
		clear(data)
		if !ok || !proto.Equal(got, want) {
			t.Errorf("%v came back as %v", want, got)
		}
	}
}

func TestAnAcknowledgementTakesOneAllocation(t *testing.T) {
	message := fullMessage(pb.MsgAppResp)
	data := appendMessage(nil, message)
	if n := testing.AllocsPerRun(10, func() { message, _ = decodeMessage(appendMessage(data[:0], message)) }); n > 1 {
		t.Errorf("it takes %v", n)
	}
}
