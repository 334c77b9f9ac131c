package queues

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

func TestSpansAgreeWithABitmap(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	at := func(i int) wire.Pos { return wire.Pos{Seq: wire.Seq(i / 4), Offset: uint32(i % 4)} }
	var set spans
	var model [48]bool
	for range 50_000 {
		from := r.IntN(len(model))
		to := min(from+1+r.IntN(6), len(model))
		x := wire.Span{From: at(from), To: at(to)}
		if set.covers(x) == slices.Contains(model[from:to], false) || set.overlaps(x) != slices.Contains(model[from:to], true) {
			t.Fatalf("%v against %v: covers %v, overlaps %v", x, set, set.covers(x), set.overlaps(x))
		}
		add := r.IntN(2) == 0
		if add {
			set.add(x)
		} else {
			set.remove(x)
		}
		for i := from; i < to; i++ {
			model[i] = add
		}
	}
}

func fragment(seq wire.Seq, item []byte, digest uint64, from, to int) *wire.Segment {
	return &wire.Segment{First: seq, Shape: wire.ItemPart, Data: item[from:to],
		Fragment: wire.Fragment{Length: uint32(len(item)), Digest: digest, Offset: uint32(from)}}
}

func TestTwoVersionsOfAnItemAreNeverSpliced(t *testing.T) {
	r := NewRing(NewPool(1<<20), 0)
	a, b := []byte("aaaa"), []byte("bbbb")
	r.Store(fragment(1, a, 1, 0, 2))
	r.Store(fragment(1, b, 2, 2, 4))
	if r.Have() != 0 {
		t.Fatalf("spliced: %s", r.Item(1))
	}
	r.Store(fragment(1, b, 2, 0, 2))
	if r.Have() != 1 || !bytes.Equal(r.Item(1), b) {
		t.Fatalf("have %d, %s", r.Have(), r.Item(1))
	}
}

func TestTheNextItemHasRoomWhenLaterOnesHaveTakenTheirs(t *testing.T) {
	pool, item := NewPool(8<<20), make([]byte, wire.MaxBody)
	hoarder, other := NewRing(pool, 0), NewRing(pool, 0)
	seq := wire.Seq(2)
	for ; !hoarder.Store(fragment(seq, item, 1, 0, 1)).Refused; seq++ {
	}
	if seq == 2 || hoarder.Store(fragment(1, item, 1, 0, 1)).Refused || other.Store(fragment(1, item, 1, 0, 1)).Refused {
		t.Fatalf("after %d later items, a first one was refused", seq-2)
	}
	hoarder.Release()
	other.Release()
	if pool.Used() != 0 {
		t.Fatalf("%d bytes are still counted", pool.Used())
	}
}

// An end is one side of a hop that carries one stream.
type end struct {
	*Link
	hop *Hop
	out *wire.Outbox
}

func newEnd(r *rand.Rand) *end {
	e, pool := &end{out: wire.NewOutbox(1472)}, NewPool(64<<20)
	e.hop = NewHop(wire.Requests, r, e.out)
	e.hop.Keepalive = time.Second
	e.Link = e.hop.NewPath(0).NewLink(new(wire.StreamHeader), wire.Origin{}, NewRing(pool, 0), NewRing(pool, 0))
	return e
}

func decode(body []byte) (f *wire.Frame, segments []*wire.Segment) {
	f = new(wire.Frame)
	f.Decode(body)
	for s := new(wire.Segment); f.Next(s); s = new(wire.Segment) {
		segments = append(segments, s)
	}
	return f, segments
}

func (e *end) receive(now mono.Time, body []byte) {
	f, segments := decode(body)
	e.path.Receive(now, f)
	for _, s := range segments {
		e.Receive(now, s)
	}
}

// sendTo passes on what e has to send, and returns how many bytes of data that was.
func (e *end) sendTo(now mono.Time, peer *end, lost func() bool) (data int) {
	e.hop.Flush(now)
	for _, p := range e.out.Packets(wire.Requests) {
		records, drop := wire.Records(p.Records), lost()
		for _, body, ok := records.Next(); ok; _, body, ok = records.Next() {
			_, segments := decode(body)
			for _, s := range segments {
				data += len(s.Data)
			}
			if !drop {
				peer.receive(now, body)
			}
		}
	}
	e.out.Reset()
	return data
}

func TestOnlyWhatIsLostIsSentAgain(t *testing.T) {
	for _, loss := range []float64{0, 0.01, 0.3} {
		r := rand.New(rand.NewPCG(1, 1))
		a, b := newEnd(r), newEnd(r)
		size := 0
		for size < WindowBytes {
			item := bytes.Repeat([]byte{byte(size)}, 1+r.IntN(1<<r.IntN(18)))
			a.Link.out.Append(nil, item)
			size += wire.ItemSize(len(item))
		}
		a.Offer(a.Link.out.Have())
		// The receiver frees nothing, as behind a slow handler, and the sender has
		// ten seconds in which to lose patience.
		sent, lost := 0, func() bool { return r.Float64() < loss }
		for now := mono.Time(0); now < mono.Time(10*time.Second); now = now.Add(200 * time.Microsecond) {
			sent += a.sendTo(now, b, lost)
			b.sendTo(now, a, lost)
		}
		for seq := range a.Link.out.Have() {
			if !b.in.Holds(seq+1) || !bytes.Equal(b.in.Item(seq+1), a.Link.out.Item(seq+1)) {
				t.Fatalf("at a loss of %v, item %d did not arrive whole", loss, seq+1)
			}
		}
		if most := 1.03 * float64(size) / (1 - loss); float64(sent) > most {
			t.Errorf("at a loss of %v, %d bytes took %d, more than %.0f", loss, size, sent, most)
		}
	}
}

func TestAReceiverThatForgetsIsRefilled(t *testing.T) {
	r, never := rand.New(rand.NewPCG(1, 1)), func() bool { return false }
	a := newEnd(r)
	a.Link.out.Append(nil, []byte("item"))
	a.Offer(1)
	now := mono.Time(0)
	for range 2 {
		b := newEnd(r)
		for range 2000 {
			now = now.Add(time.Millisecond)
			a.sendTo(now, b, never)
			b.sendTo(now, a, never)
		}
		if b.in.Have() != 1 {
			t.Fatal("the item did not arrive")
		}
	}
}

// Serials start at random, so a new sender's may look like the last one's, come late.
func TestANewSenderIsHeardWhateverItsSerial(t *testing.T) {
	r, never := rand.New(rand.NewPCG(1, 1)), func() bool { return false }
	a, b := newEnd(r), newEnd(r)
	b.path.peer, b.path.ack.Seen = a.path.id+2, a.path.serial+4000
	a.Link.out.Append(nil, make([]byte, 2*initialWindow))
	a.Offer(1)
	for now := mono.Time(0); now < mono.Time(100*time.Millisecond); now = now.Add(time.Millisecond) {
		a.sendTo(now, b, never)
		b.sendTo(now, a, never)
	}
	if b.in.Have() != 1 {
		t.Fatal("the item did not arrive")
	}
}

func TestABlockedSenderTriesAgainHoweverOftenItsPeerSpeaks(t *testing.T) {
	r, never := rand.New(rand.NewPCG(1, 1)), func() bool { return false }
	a, b := newEnd(r), newEnd(r)
	b.in.pool.limit.Max = 0
	a.Link.out.Append(nil, make([]byte, 1000))
	a.Offer(1)
	for now := mono.Time(0); b.in.Have() == 0; now = now.Add(time.Millisecond) {
		if now > mono.Time(time.Second) {
			t.Fatal("the item did not come when there was room")
		}
		a.sendTo(now, b, never)
		b.Poll()
		b.sendTo(now, a, never)
		if a.blocked {
			b.in.pool.limit.Max = 1 << 20
		}
	}
	if b.path.Stats.Refused == 0 {
		t.Fatal("the sender was never blocked")
	}
}
