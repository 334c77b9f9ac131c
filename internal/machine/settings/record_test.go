package settings

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/test/simdisk"
	"github.com/understudy-ha/understudy/internal/wire"
)

func newStore(t testing.TB) (*Store, *Output) {
	s, err := New(0, Config{Name: "a", Members: []string{"a", "b", "x"}, Run: 1})
	if err != nil {
		t.Fatal(err)
	}
	return s, &Output{Outbox: wire.NewOutbox(wire.MinDatagram)}
}

func sync(s *Store, out *Output) journal.Batch {
	b := out.Batch.Cut()
	s.Durable(0, b.Number(), out)
	return b
}

func restore(t *testing.T, batches []journal.Batch) *Store {
	s, _ := newStore(t)
	log, err := simdisk.New(1).OpenLog(JournalOptions())
	if err == nil {
		err = errors.Join(log.Append(batches...), log.Replay(s.Restore))
	}
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// learn makes a version live, as if from member b.
func learn(s *Store, key, value string, out *Output) {
	v := Version{Key: key, Value: value, Stamp: Stamp{s.clock + 1, 2}, Via: "b"}
	s.Receive(0, "b", recordRepair, v.appendTo(nil), out)
	sync(s, out)
}

var sample = Version{Key: "halt", Value: "true", Stamp: Stamp{5, 2}, Via: "b"}

func samples() [][]byte {
	return [][]byte{
		query{2, 1}.appendTo(nil), answer{query{1, 1}, 4}.appendTo(nil), proposal{sample, time.Second}.appendTo(nil),
		sample.Stamp.appendTo(nil), sample.appendTo(nil), digest(9).appendTo(nil),
		pull{member: "a", from: cursor{bucket: buckets - 1}}.appendTo(nil), sample.appendTo(nil),
		pulled{query{1, 1}, cursor{3, 4}}.appendTo(nil),
	}
}

func TestRecordsMayGrowButNotShrink(t *testing.T) {
	for i, body := range samples() {
		s, out := newStore(t)
		k := wire.KindSettings + wire.Kind(i)
		for n := range body {
			if s.Receive(0, "b", k, body[:n], out) || out.Outbox.Len() > 0 || !out.Batch.Empty() {
				t.Fatalf("record %d was taken with %d of its %d bytes", k, n, len(body))
			}
		}
		if !s.Receive(0, "b", k, append(body, 1, 2, 3), out) {
			t.Errorf("record %d was refused with a later release's field", k)
		}
	}
}

func TestStampIsDurableBeforeItIsEchoed(t *testing.T) {
	s, out := newStore(t)
	var batches []journal.Batch
	for p := (proposal{sample, time.Second}); len(batches) <= spareEntries; p.Stamp.Clock++ { // This goes past a checkpoint.
		s.Receive(0, "b", recordPropose, p.appendTo(nil), out)
		s.Receive(0, "b", recordPropose, p.appendTo(nil), out)
		early := out.Outbox.Len()
		batches = append(batches, sync(s, out))
		if clock := restore(t, batches).clock; early != 0 || out.Outbox.Len() != 1 || clock != p.Stamp.Clock {
			t.Fatalf("stamp %d: %d early packets of %d; the restored clock is %d", p.Stamp.Clock, early, out.Outbox.Len(), clock)
		}
		out.Outbox.Reset()
	}
}

func TestLaterReleasesKeysAreKeptButNotObeyed(t *testing.T) {
	s, out := newStore(t)
	learn(s, "mirror.desk", "true", out)
	learn(s, "halt.desk", "true", out)
	learn(s, "rate.desk", "5/minute", out)
	_, halted := s.Snapshot().Halted()
	if _, limited := s.Snapshot().Rate("desk"); halted || limited || len(s.List()) != 3 {
		t.Fatalf("halted %t, limited %t, %v", halted, limited, s.List())
	}
}

func TestNoNewKeyIsStagedPastTheCeiling(t *testing.T) {
	s, out := newStore(t)
	for i := range keyCeiling + 1 {
		learn(s, fmt.Sprint("app.", i), "", out)
	}
	for _, key := range []string{"app.new", "app.0"} {
		p := proposal{Version{Key: key, Stamp: Stamp{s.clock + 1, 2}}, time.Second}
		s.Receive(0, "b", recordPropose, p.appendTo(nil), out)
	}
	if len(s.table.slots) != keyCeiling+1 || len(s.staged) != 1 || s.staged[0].Key != "app.0" {
		t.Fatalf("%d keys, %d staged", len(s.table.slots), len(s.staged))
	}
}

func TestAbsurdWallClocksStillWrite(t *testing.T) {
	for _, wall := range []time.Time{{}, time.Unix(0, 0), time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)} {
		s, out := newStore(t)
		if _, err := s.Set(0, wall, "halt", "true", out); err != nil {
			t.Fatal(err)
		}
		s.Receive(0, "b", recordAnswer, answer{query: query{1, 1}}.appendTo(nil), out)
		if !decode(s.staged[0].appendTo(nil), readVersion, func(Version) {}) {
			t.Errorf("%v gave the stamp %v", wall, s.staged[0].Stamp)
		}
	}
}

// FuzzReceive feeds a packet to a member with a write under way. Whatever that
// leaves live must come back from the journal.
func FuzzReceive(f *testing.F) {
	packet := wire.NewOutbox(1400)
	for i, body := range samples() {
		packet.Add(wire.Route{}, wire.KindSettings+wire.Kind(i), body)
		f.Add(slices.Clone(packet.Packets(wire.Control)[0].Records))
	}
	f.Fuzz(func(t *testing.T, packet []byte) {
		s, out := newStore(t)
		if _, err := s.Set(0, time.Unix(1, 0), "halt", "false", out); err != nil {
			t.Fatal(err)
		}
		var batches []journal.Batch
		records := wire.Records(packet)
		for k, body, ok := records.Next(); ok; k, body, ok = records.Next() {
			s.Receive(0, "b", k, body, out)
			batches = append(batches, sync(s, out), sync(s, out))
		}
		const later = mono.Time(time.Minute)
		s.Tick(later, out)
		if len(out.Results) != 1 || s.Deadline() <= later {
			t.Fatalf("results %v, deadline %d", out.Results, s.Deadline())
		}
		if got := restore(t, batches).List(); !slices.Equal(got, s.List()) {
			t.Fatalf("restored %v of %v", got, s.List())
		}
	})
}

func FuzzRestore(f *testing.F) {
	f.Add(sample.appendTo([]byte{entryVersion}))
	f.Add(appendClock([]byte{entryClock}, 7))
	f.Add([]byte{9})
	f.Fuzz(func(t *testing.T, data []byte) {
		s, _ := newStore(t)
		if s.Restore(journal.Entry{Data: data}) != nil && (s.clock != 0 || len(s.List()) != 0) {
			t.Fatal("a refused entry changed the store")
		}
	})
}

// FuzzCheck requires that other members can read whatever one accepts.
func FuzzCheck(f *testing.F) {
	f.Add("block.机", "true: why")
	f.Add("rate", "5/s")
	f.Fuzz(func(t *testing.T, key, value string) {
		v, got := Version{Key: key, Value: value, Stamp: sample.Stamp}, Version{}
		decode(v.appendTo(nil), readVersion, func(read Version) { got = read })
		if Check(key, value) == nil && got != v {
			t.Fatalf("%+v was read as %+v", v, got)
		}
	})
}

func BenchmarkSnapshot(b *testing.B) {
	s, out := newStore(b)
	for i := range 1000 {
		learn(s, fmt.Sprint("rate.desk-", i), "100", out)
	}
	b.Run("rebuild", func(b *testing.B) {
		for b.Loop() {
			s.table.view.apply(Version{Key: "rate.desk-7", Value: "5"})
			s.Snapshot()
		}
	})
	b.Run("admit", func(b *testing.B) {
		snapshot := s.Snapshot()
		for b.Loop() {
			snapshot.Halted()
			snapshot.Blocked("desk-7")
			snapshot.Rate("desk-7")
		}
	})
}
