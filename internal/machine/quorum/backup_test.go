package quorum

import (
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/understudy-ha/understudy/internal/journal"
)

func TestACopySaysWhetherItHasAllThatWasCommitted(t *testing.T) {
	// The log's snapshot is at 90. It has entries of term 2 to 100, which are committed, and of term 3 to 120.
	const own, other = 7, 9
	l := log{hard: hardState{term: 3, commit: 100}}
	l.restore(snapshot{index: 90, term: 2, data: (&state{incarnation: own}).encode()})
	for index := uint64(91); index <= 120; index++ {
		term := uint64(2)
		if index > 100 {
			term = 3
		}
		l.append(&pb.Entry{Index: &index, Term: &term})
	}
	dir, err := journal.OpenDir(t.TempDir(), LogDir)
	if err != nil {
		t.Fatal(err)
	}
	from, err := journal.Open(dir, JournalOptions)
	if err != nil {
		t.Fatal(err)
	}
	if err := from.Append(l.batch.Cut()); err != nil {
		t.Fatal(err)
	}
	defer from.Close()

	for _, c := range []struct {
		name     string
		known    Commit
		through  uint64
		complete bool
	}{
		{"it follows the primary", Commit{own, 3, 110}, 110, true},
		{"it has met a later primary since", Commit{own, 2, 95}, 120, true},
		{"its snapshot has passed the commit", Commit{own, 2, 80}, 120, true},
		{"the primary does not name its quorum", Commit{0, 3, 110}, 110, true},
		{"it is behind", Commit{own, 3, 121}, 120, false},
		{"a later primary has replaced its tail", Commit{own, 4, 110}, 120, false},
		{"another quorum has the same term", Commit{other, 3, 110}, 120, false},
		{"another quorum has a short log", Commit{other, 1, 5}, 120, false},
		{"no primary answered", Commit{}, 120, false},
	} {
		got, err := CopyLog(from, 0, c.known, func([]byte) error { return nil })
		if err != nil || got.Index != c.through || got.Complete != c.complete {
			t.Errorf("%s: got %+v, %v; want a copy through %d, and complete to be %t", c.name, got, err, c.through, c.complete)
		}
	}
}
