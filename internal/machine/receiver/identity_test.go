package receiver

import (
	"testing"

	"github.com/understudy-ha/understudy/internal/test/simdisk"
	"github.com/understudy-ha/understudy/internal/wire"
)

func (r *run) length() (opened, entries uint64) {
	var reply wire.ProbeReply
	r.opts.AwaitVerdict = true
	r.identify(&reply)
	return reply.Opened, reply.Entries
}

func TestTheLengthThatIsToldOutlivesACrash(t *testing.T) {
	r := startRun(t, simdisk.New(1), 1)
	r.sell(0, 10)
	_, told := r.length()
	opened(t, r.Machine)
	r.Advance(0)
	r.length()
	if _, unsynced := r.length(); told == 0 || unsynced != told {
		t.Fatalf("it told of %d entries, and of %d before their sync", told, unsynced)
	}
	if found, _ := r.crash().length(); found != told {
		t.Errorf("it told of %d entries, and found %d", told, found)
	}
}

func TestARestoredStreamRunsNothingIfTheJournalLacksItsEnd(t *testing.T) {
	for verdict, runs := range map[wire.Verdict]bool{wire.JournalUnchecked: true, wire.JournalAccepted: true, wire.JournalRestored: false} {
		first := startRun(t, simdisk.New(1), 1)
		first.sync()
		r := first.crash()
		r.verdict = wire.JournalUnchecked
		old := r.streams.Get(first.stream.ID())
		send(r.Machine, old, wire.Run, []byte("plain"))
		r.sync()
		if r.Next(new(Delivery)) {
			t.Fatal("it ran before the primary had heard of the journal")
		}
		r.onVerdict(&wire.Probe{Echo: r.nodes.challenge, Verdict: verdict})
		r.Advance(0)
		if ran := r.Next(new(Delivery)); ran != runs || (old.ending == Live) != runs || r.stream.ending != Live {
			t.Errorf("after verdict %d it ran: %v; the old stream's ending is %d, and the new one's %d", verdict, ran, old.ending, r.stream.ending)
		}
	}
}
