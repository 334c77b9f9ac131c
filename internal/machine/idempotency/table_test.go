package idempotency

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

const roomy = 1 << 30

func at(d time.Duration) mono.Time { return mono.Time(d) }

// A bench is a table, and the facts that it has recorded.
type bench struct {
	*Table
	t        *testing.T
	facts    [][]byte
	requests wire.Seq
}

func newBench(t *testing.T, limit int) *bench {
	b := &bench{Table: New(limit, rand.New(rand.NewPCG(1, 2))), t: t}
	b.Record = func(_ mono.Time, fact []byte) { b.facts = append(b.facts, slices.Clone(fact)) }
	return b
}

// request returns a new request. Its terminal is the part of the key before any hyphen.
func (b *bench) request(key string, content wire.Fingerprint) Request {
	b.requests++
	terminal, _, _ := strings.Cut(key, "-")
	return Describe("", terminal, wire.StreamID{}, b.requests, &wire.Request{Key: []byte(key), Fingerprint: content})
}

func (b *bench) sell(now mono.Time, key, reply string) {
	b.Advance(now)
	b.Settle(now, b.Start(now, b.request(key, 1)), wire.Replied, []byte(reply))
}

func (b *bench) look(key string, content wire.Fingerprint) (Use, string) {
	r := b.request(key, content)
	r.ID = 0 // It is none of the requests that any table has seen.
	return b.Look(r)
}

func (b *bench) expect(key string, content wire.Fingerprint, want Use, wantBody string) {
	b.t.Helper()
	if use, body := b.look(key, content); use != want || body != wantBody {
		b.t.Fatalf("%s with content %d: use %d, %.80q; want %d, %.80q", key, content, use, body, want, wantBody)
	}
}

func (b *bench) take(now mono.Time, fact []byte) (news bool) {
	b.t.Helper()
	news, ok := b.Merge(now, fact)
	if !ok {
		b.t.Fatalf("cannot read the fact %x", fact)
	}
	return news
}

// copyTo sends every fact to a table whose clock shows another time.
func (b *bench) copyTo(other *bench, now, otherNow mono.Time) {
	other.Advance(otherNow)
	each := func(fact []byte) { other.take(otherNow, fact) }
	for place := b.Walk(now, 0, each); place != 0; {
		place = b.Walk(now, place, each)
	}
}

func TestAKeyFollowsItsAttempts(t *testing.T) {
	b := newBench(t, roomy)
	b.expect("k", 1, Free, "")
	a := b.Start(0, b.request("k", 1))
	b.expect("k", 1, Running, "")
	b.expect("k", 2, Conflict, "")
	b.Free(0, a)
	b.expect("k", 2, Free, "")

	doubted := b.request("k", 1)
	b.Doubt(0, doubted)
	if use, _ := b.Look(doubted); use != Free {
		t.Fatalf("a request's own doubt counts against it: use %d", use)
	}
	b.Free(0, b.Start(0, b.request("k", 1)))
	b.expect("k", 1, Doubtful, "")
	b.Settle(0, b.Start(0, b.request("k", 1)), wire.Unknown, []byte("why"))
	b.expect("k", 1, Unknown, "why")
	b.sell(0, "k", "")
	b.expect("k", 1, Replied, "")
}

func TestADoubtDoesNotLetOtherContentRun(t *testing.T) {
	b := newBench(t, roomy)
	b.Doubt(0, b.request("k", 1))
	b.Doubt(0, b.request("k", 2))
	b.expect("k", 2, Unknown, mixedContent)
	b.sell(0, "k", "paid")
	b.expect("k", 2, Conflict, "")
	b.expect("k", 1, Replied, "paid")
}

func TestScopesDoNotShareKeys(t *testing.T) {
	id := func(scope, key string) KeyID {
		return Describe(scope, "t", wire.StreamID{}, 1, &wire.Request{Key: []byte(key)}).Key
	}
	if id("a", "k") == id("b", "k") || id("a", "bk") == id("ab", "k") {
		t.Fatal("two scopes share a key")
	}
}

func TestFactsMergeInAnyOrder(t *testing.T) {
	from := newBench(t, roomy)
	from.sell(0, "replied", "paid")
	from.Free(0, from.Start(0, from.request("freed", 1)))
	from.Free(0, from.Start(0, from.request("again", 2)))
	from.sell(0, "again", "at last")
	from.Settle(0, from.Start(0, from.request("unknown", 1)), wire.Unknown, []byte("why"))
	from.Start(0, from.request("started", 1))
	from.Doubt(0, from.request("doubted", 1))
	from.Free(0, from.Start(0, from.request("doubted", 1)))
	from.Skip(0, 7)

	for seed := range uint64(200) {
		facts := slices.Concat(from.facts, from.facts)
		rand.New(rand.NewPCG(seed, 0)).Shuffle(len(facts), func(i, j int) { facts[i], facts[j] = facts[j], facts[i] })
		b := newBench(t, roomy)
		for _, fact := range facts {
			b.take(0, fact)
		}
		b.expect("replied", 1, Replied, "paid")
		b.expect("replied", 2, Conflict, "")
		b.expect("freed", 1, Free, "")
		b.expect("again", 1, Replied, "at last")
		b.expect("unknown", 1, Unknown, "why")
		b.expect("started", 1, Doubtful, "")
		b.expect("doubted", 1, Doubtful, "")
		if slices.ContainsFunc(facts, func(fact []byte) bool { return b.take(0, fact) }) || b.Usage() != from.Usage() || len(b.facts) > 0 {
			t.Fatalf("seed %d: %+v with %d facts of its own, want %+v and no more news", seed, b.Usage(), len(b.facts), from.Usage())
		}
	}
}

func TestAFactThatIsCutShortIsRefused(t *testing.T) {
	from, b := newBench(t, roomy), newBench(t, roomy)
	from.Start(0, from.request("k", 1))
	for n := 1; n < len(from.facts[0]); n++ {
		if news, ok := b.Merge(0, from.facts[0][:n]); news || ok {
			t.Fatalf("%d bytes were taken for a fact", n)
		}
	}
}

func TestKeysExpireByTheirAgeOnEitherClock(t *testing.T) {
	const ahead = 100 * time.Hour
	b, peer := newBench(t, roomy), newBench(t, roomy)
	b.sell(at(time.Hour), "old", "1")
	running := b.Start(at(time.Hour), b.request("slow", 1))
	b.sell(at(3*time.Hour), "new", "2")
	b.copyTo(peer, at(5*time.Hour), at(ahead+5*time.Hour))
	for table, offset := range map[*bench]time.Duration{b: 0, peer: ahead} {
		table.Advance(at(offset + time.Hour + Retention))
		table.expect("old", 1, Replied, "1")
		table.Advance(at(offset + time.Hour + Retention + time.Second))
		table.expect("old", 1, Free, "")
		table.expect("new", 1, Replied, "2")
	}
	b.expect("slow", 1, Running, "")
	b.Free(at(26*time.Hour), running)
	b.Advance(at(28 * time.Hour))
	if b.take(at(time.Hour), b.facts[0]) {
		t.Error("a late fact brought an expired key back")
	}
	if u := b.Usage(); u != (wire.KeyUsage{Horizon: Retention}) || len(b.index) > 0 {
		t.Fatalf("after every key has expired: %+v, and %d in the index", u, len(b.index))
	}
}

func TestExpiryTakesBoundedSteps(t *testing.T) {
	b := newBench(t, roomy)
	for i := range 3 * expiryStep {
		b.sell(0, fmt.Sprint("a-", i), "")
	}
	for left := 2; left >= 0; left-- {
		b.Advance(at(2 * Retention))
		if got := b.Usage().Attempts; got != left*expiryStep {
			t.Fatalf("%d keys are left, want %d", got, left*expiryStep)
		}
	}
}

func TestOldRepliesGoFirstAndThenOldKeys(t *testing.T) {
	const limit = 100 << 10
	b, reply := newBench(t, limit), strings.Repeat("r", 1000)
	sellUpTo := func(from, to int) {
		for i := from; i < to; i++ {
			b.sell(at(time.Duration(i)*time.Second), fmt.Sprint("a-", i), reply)
			b.expect(fmt.Sprint("a-", i), 1, Replied, reply)
			if u := b.Usage(); u.Bytes > limit {
				t.Fatalf("%+v is over the limit", u)
			}
		}
	}
	sellUpTo(0, 400)
	b.expect("a-0", 1, Unknown, replyGone)
	b.expect("a-0", 2, Conflict, "")
	b.expect("a-390", 1, Replied, reply)
	if h := b.Usage().Horizon; h != Retention {
		t.Fatalf("no key has gone, but the horizon is %v", h)
	}

	const last = 1999
	sellUpTo(400, last+1)
	horizon := b.Usage().Horizon
	newestLost := last - int(horizon/time.Second)
	b.expect(fmt.Sprint("a-", newestLost), 1, Free, "")
	for i := newestLost + 1; i <= last; i++ {
		if use, _ := b.look(fmt.Sprint("a-", i), 1); use == Free {
			t.Fatalf("key %d is gone, though the horizon is %v", i, horizon)
		}
	}

	// A restart or a new node must not hide that keys are gone.
	peer := newBench(t, roomy)
	b.copyTo(peer, at(last*time.Second), 0)
	if h := peer.Usage().Horizon; h != horizon {
		t.Errorf("a copy has the horizon %v, want %v", h, horizon)
	}
	peer.Advance(at(Retention))
	if h := peer.Usage().Horizon; h != Retention {
		t.Errorf("a day after the last loss, the horizon is %v", h)
	}
}

func TestABusyTerminalDoesNotPushOutAQuietOne(t *testing.T) {
	b := newBench(t, 100<<10)
	for i := range 100 {
		b.sell(0, fmt.Sprint("quiet-", i), "paid")
	}
	b.Start(0, b.request("busy-slow", 1))
	for i := range 10_000 {
		b.sell(at(time.Duration(i)*time.Second), fmt.Sprint("busy-", i), "paid")
	}
	for i := range 100 {
		b.expect(fmt.Sprint("quiet-", i), 1, Replied, "paid")
	}
	b.expect("busy-0", 1, Free, "")
	b.expect("busy-slow", 1, Running, "")
	if places := int(b.records.last); places*recordBytes > 101<<10 {
		t.Errorf("the slab has grown to %d places", places)
	}
}

func TestTheQueueOfAgesSortsAcrossPages(t *testing.T) {
	var q oldestFirst
	var want []second
	rnd := rand.New(rand.NewPCG(1, 2))
	for _, step := range []struct{ push, pop int }{{2*pageEntries + 1, 2}, {2, pageEntries + 1}, {pageEntries, 2 * pageEntries}, {1, 1}} {
		for range step.push {
			want = append(want, second(rnd.IntN(1000)))
			q.push(aged{at: want[len(want)-1]})
		}
		slices.Sort(want)
		for range step.pop {
			if got := q.pop().at; got != want[0] {
				t.Fatalf("got %d, want %d", got, want[0])
			}
			want = want[1:]
		}
	}
	if q.len != 0 || len(q.pages) > 1 {
		t.Fatalf("%d entries are left, in %d pages", q.len, len(q.pages))
	}
}
