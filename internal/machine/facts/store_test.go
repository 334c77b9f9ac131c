package facts

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/test/simdisk"
	"github.com/understudy-ha/understudy/internal/wire"
)

// numbers is a set whose facts are each a number, padded to a size.
type numbers struct {
	size    int
	order   []uint32
	encoded map[uint32]mono.Time
}

func (*numbers) Kind() Kind { return KindKey }

func (s *numbers) fact(n uint32) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{byte(KindKey)}, n), make([]byte, s.size)...)
}

func (s *numbers) has(n uint32) bool {
	_, ok := s.encoded[n]
	return ok
}

func (s *numbers) Merge(encoded mono.Time, fact []byte) (news, ok bool) {
	n := binary.BigEndian.Uint32(fact[1:])
	if s.has(n) {
		return false, true
	}
	s.order, s.encoded[n] = append(s.order, n), encoded
	return true, true
}

func (s *numbers) Walk(_ mono.Time, place int, each func([]byte)) int {
	if place == len(s.order) {
		return 0
	}
	each(s.fact(s.order[place]))
	return place + 1
}

// A node is one run of a process that has a store.
type node struct {
	*Store
	t       *testing.T
	env     machine.Env
	set     *numbers
	journal *journal.Log
	now     mono.Time
	cut     []journal.Batch // The disk has yet to write these.
	notes   map[string]int  // It says how many facts the set had when each came.
}

var wall = time.Unix(1_800_000_000, 0)

func start(t *testing.T, seed uint64, disk *simdisk.Disk, factSize int) *node {
	t.Helper()
	rnd := rand.New(rand.NewPCG(seed, 0))
	cfg := &config.Config{Upstream: config.Upstream{StreamTimeout: time.Minute}}
	n := &node{t: t, set: &numbers{size: factSize, encoded: map[uint32]mono.Time{}}, notes: map[string]int{},
		env: machine.Env{Config: cfg, Self: machine.RandomID(rnd), Rand: rnd, Out: wire.NewOutbox(1472)}}
	n.Store = NewStore(n.env, wall, 0, n.set)
	var err error
	n.journal, err = disk.OpenLog(JournalOptions)
	n.must(err)
	n.must(n.journal.Replay(n.Restore))
	return n
}

func (n *node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

// learn records the facts from first up to end.
func (n *node) learn(first, end uint32) {
	for i := first; i < end; i++ {
		fact := n.set.fact(i)
		n.set.Merge(n.now, fact)
		n.Record(n.now, fact)
	}
}

func (n *node) turn() {
	n.now = n.now.Add(time.Millisecond)
	n.Advance(n.now)
	if !n.Batch.Empty() {
		n.cut = append(n.cut, n.Batch.Cut())
	}
}

func (n *node) sync() {
	for _, b := range n.cut {
		n.must(n.journal.Append(b))
		n.Durable(b.Number())
	}
	n.cut = nil
}

// sendTo delivers what n has sent, but for the given share.
func (n *node) sendTo(to *node, loss float64) {
	for _, p := range n.env.Out.Packets(wire.Confirms) {
		if n.env.Rand.Float64() >= loss {
			d := &wire.Datagram{Records: p.Records}
			d.Sender = n.env.Self
			to.Receive(to.now, d, func(note []byte) { to.notes[string(note)] = len(to.set.order) })
		}
	}
	n.env.Out.Drop(wire.Confirms)
}

func exchange(a, b *node, loss float64) {
	a.t.Helper()
	a.Connect(b.env.Self)
	b.Connect(a.env.Self)
	for turns := 0; !a.Delivered() || !b.Delivered(); turns++ {
		if turns == 60_000 {
			a.t.Fatalf("after a minute, the nodes have %d and %d facts", len(a.set.order), len(b.set.order))
		}
		a.turn()
		b.turn()
		a.sendTo(b, loss)
		b.sendTo(a, loss)
	}
}

func (n *node) expect(end uint32) {
	n.t.Helper()
	for i := range end {
		if !n.set.has(i) {
			n.t.Fatalf("fact %d of %d is missing", i, end)
		}
	}
}

func (n *node) entries() int {
	first, next := n.journal.Bounds()
	return int(next - first)
}

func TestACrashBetweenTheStepsOfACompactionLosesNothing(t *testing.T) {
	const old, steps = 3 * stepPlaces, 4
	for crashAt := range uint32(steps + 1) {
		disk := simdisk.New(uint64(crashAt))
		n := start(t, 1, disk, 0)
		n.learn(0, old)
		n.turn()
		n.sync()
		n.log.Compact()
		for step := range crashAt {
			n.learn(old+step, old+step+1)
			n.turn()
			n.sync()
		}
		if dropped := n.entries() <= old+2*steps; crashAt > 0 && dropped != (crashAt == steps) {
			t.Fatalf("after %d steps the journal has %d entries", crashAt, n.entries())
		}
		n.turn()
		disk.Crash()
		start(t, 2, disk, 0).expect(old + crashAt)
	}
}

// A node that a program embeds may be started again long after the program's clock was zero.
func TestAFactKeepsItsTimeThroughARestart(t *testing.T) {
	const written, restarted = mono.Time(48 * time.Hour), mono.Time(49 * time.Hour)
	n := start(t, 1, simdisk.New(1), 0)
	n.now = written
	n.learn(0, 1)
	n.turn()
	n.sync()
	for back, want := range map[time.Duration]mono.Time{0: written, 1000 * time.Hour: restarted} {
		set := &numbers{encoded: map[uint32]mono.Time{}}
		n.must(n.journal.Replay(NewStore(n.env, wall.Add(-back), restarted, set).Restore))
		if got := set.encoded[0]; got != want {
			t.Errorf("with the wall clock put back %v, the fact is of %v, want %v", back, got.Sub(0), want.Sub(0))
		}
	}
}

func TestACompactionWaitsForTheDisk(t *testing.T) {
	n := start(t, 1, simdisk.New(1), 0)
	n.learn(0, 3*stepPlaces)
	n.turn()
	n.sync()
	n.log.Compact()
	for range 10 {
		n.turn()
	}
	if len(n.cut) != 1 {
		t.Fatalf("%d steps were taken before the first was durable", len(n.cut))
	}
}

func TestFactsThatASlowDiskMissedAreWrittenLater(t *testing.T) {
	const size, missed = 128 << 10, 10
	const early = maxUnsyncedBytes/size + missed
	disk := simdisk.New(1)
	n := start(t, 1, disk, size)
	n.learn(0, early)
	if held := n.Batch.Size(); held > maxUnsyncedBytes+2*size {
		t.Fatalf("%d bytes wait for the disk", held)
	}
	n.turn()
	// The node stays busy, so some fact is always waiting for the disk.
	n.set.size = 0
	const late = 5
	for i := range uint32(late) {
		n.sync()
		n.learn(early+i, early+i+1)
		n.turn()
	}
	n.sync()
	disk.Crash()
	start(t, 2, disk, 0).expect(early + late)
}

func TestADiskThatFallsBehindAgainDoesNotRestartACompaction(t *testing.T) {
	const facts = 3 * stepPlaces
	n := start(t, 1, simdisk.New(1), 0)
	n.learn(0, facts)
	for range 8 {
		n.turn()
		n.sync()
		n.diskLost = true
	}
	if first, _ := n.journal.Bounds(); first <= facts {
		t.Fatalf("the journal still begins at entry %d", first)
	}
}

func TestTwoNodesEndWithTheUnionThroughLoss(t *testing.T) {
	for seed := range uint64(5) {
		disk := simdisk.New(seed)
		a, b := start(t, 2*seed, simdisk.New(seed), 100), start(t, 2*seed+1, disk, 3000)
		a.learn(0, 5000)
		b.learn(4990, 5100)
		a.Connect(b.env.Self)
		a.Say([]byte("all"))
		exchange(a, b, 0.2)
		a.expect(5100)
		if got := b.notes["all"]; got != 5100 {
			t.Fatalf("seed %d: the note came after %d facts", seed, got)
		}

		b.turn()
		b.sync()
		disk.Crash()
		a.learn(5100, 5200)
		b = start(t, 100+seed, disk, 0)
		b.expect(5100)
		exchange(a, b, 0.2)
		b.expect(5200)
	}
}

func TestAPeerThatFallsFarBehindIsSentEverything(t *testing.T) {
	const facts = 3 * maxQueuedItems
	a, b := start(t, 1, simdisk.New(1), 0), start(t, 2, simdisk.New(2), 0)
	exchange(a, b, 0)
	a.learn(0, facts)
	if items, _ := a.channel.Queued(); items > maxQueuedItems+1 {
		t.Fatalf("%d facts are queued", items)
	}
	a.Say([]byte("withdrawn"))
	a.Unsay()
	a.Say([]byte("all"))
	exchange(a, b, 0)
	if len(b.notes) != 1 || b.notes["all"] != facts || !slices.Equal(a.set.order, b.set.order) {
		t.Fatalf("the peer has %d facts, and the notes %v", len(b.set.order), b.notes)
	}
}

func TestOnlyThePeersFactsCount(t *testing.T) {
	a, b := start(t, 1, simdisk.New(1), 0), start(t, 2, simdisk.New(2), 0)
	exchange(a, b, 0)
	b.Connect(wire.Sender{1})
	a.learn(0, 1)
	a.turn()
	if len(a.env.Out.Packets(wire.Confirms)) == 0 {
		t.Fatal("nothing was sent")
	}
	a.sendTo(b, 0)
	if b.set.has(0) {
		t.Fatal("a fact was taken from a process that has been replaced")
	}
}
