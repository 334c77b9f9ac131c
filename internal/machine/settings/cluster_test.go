package settings_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/test/settingscheck"
	"github.com/understudy-ha/understudy/internal/test/simdisk"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	lifetime = 200 * time.Millisecond
	ms       = time.Millisecond
)

// A host is a simulated member. Its store is nil while it is down.
type host struct {
	name    string
	disk    *simdisk.Disk
	skew    time.Duration
	log     *journal.Log
	store   *settings.Store
	out     settings.Output
	syncing bool
	results map[settings.WriteID]settings.Result
}

type event struct {
	at mono.Time
	do func()
}

// A cluster runs hosts on a simulated network and disks, under a Checker.
type cluster struct {
	t      testing.TB
	seed   uint64
	rand   *rand.Rand
	now    mono.Time
	events []event // They are sorted by time.
	names  []string
	hosts  []*host
	check  *settingscheck.Checker

	loss, duplication float64
	hop, sync         time.Duration // A packet and a sync take at least this long.
	jitter, slowSync  time.Duration // They take at most this much longer.
	cut               map[[2]string]bool
	sentBytes         int
	seen              map[string]int
}

func newCluster(t testing.TB, seed uint64, prompt bool, names ...string) *cluster {
	c := &cluster{
		t: t, seed: seed, rand: rand.New(rand.NewPCG(seed, 7)), names: names,
		check: settingscheck.New(settingscheck.Config{Members: names, Within: lifetime, Prompt: prompt}),
		hop:   100 * time.Microsecond, sync: 300 * time.Microsecond,
		cut: map[[2]string]bool{}, seen: map[string]int{},
	}
	for _, name := range names {
		h := &host{name: name, disk: simdisk.New(c.rand.Uint64())}
		c.hosts = append(c.hosts, h)
		c.start(h)
	}
	return c
}

func (c *cluster) must(err error) {
	if err != nil {
		c.t.Helper()
		c.t.Fatalf("seed %d at %v: %v", c.seed, time.Duration(c.now), err)
	}
}

func (c *cluster) upTo(d time.Duration) time.Duration {
	return time.Duration(c.rand.Int64N(int64(d) + 1))
}

func (c *cluster) after(d time.Duration, do func()) {
	at := c.now.Add(d)
	i, _ := slices.BinarySearchFunc(c.events, at+1, func(e event, t mono.Time) int { return int(e.at - t) })
	c.events = slices.Insert(c.events, i, event{at, do})
}

func (c *cluster) start(h *host) {
	if h.store != nil {
		return
	}
	var err error
	h.disk.Inject(0, 0)
	h.log, err = h.disk.OpenLog(settings.JournalOptions())
	c.must(err)
	h.store, err = settings.New(c.now, settings.Config{Name: h.name, Members: c.names, Run: c.rand.Uint64(), Lifetime: lifetime})
	c.must(err)
	c.must(h.log.Replay(h.store.Restore))
	c.must(c.check.Started(h.name, h.store.List()))
	if start, _ := h.log.Bounds(); start > 1 {
		c.seen["restart from a checkpoint"]++
	}
	h.out, h.syncing = settings.Output{Outbox: wire.NewOutbox(wire.MinDatagram)}, false
	h.results = map[settings.WriteID]settings.Result{}
}

func (c *cluster) crash(h *host) {
	h.disk.Crash()
	h.store = nil
	c.check.Stopped(h.name)
}

// flush does what the package comment asks of a caller.
func (c *cluster) flush(h *host) {
	c.must(c.check.Observe(c.now, h.name, &h.out))
	for _, r := range h.out.Results {
		h.results[r.ID] = r
		switch {
		case r.Err == nil:
			c.seen["confirmed"]++
		case r.Stamp != settings.Stamp{}:
			c.seen["proposed, not confirmed"]++
		default:
			c.seen["unanswered"]++
		}
	}
	h.out.Results, h.out.Changes = nil, nil
	for _, p := range h.out.Outbox.Packets(wire.Control) {
		c.multicast(h, slices.Clone(p.Records))
	}
	h.out.Outbox.Reset()
	if h.syncing || h.out.Batch.Empty() {
		return
	}
	h.syncing = true
	batch, store := h.out.Batch.Cut(), h.store
	c.after(c.sync+c.upTo(c.slowSync), func() {
		if h.store != store {
			return
		}
		if h.log.Append(batch) != nil {
			c.seen["disk fault"]++
			c.crash(h)
			return
		}
		h.syncing = false
		store.Durable(c.now, batch.Number(), &h.out)
		c.flush(h)
	})
}

func (c *cluster) multicast(from *host, packet wire.Records) {
	c.sentBytes += len(packet)
	for _, to := range c.hosts {
		deliver := func() {
			if to.store == nil {
				return
			}
			records := packet
			for kind, body, ok := records.Next(); ok; kind, body, ok = records.Next() {
				if !settings.Owns(kind) || !to.store.Receive(c.now, from.name, kind, body, &to.out) {
					c.t.Fatalf("seed %d: record %d was refused: % x", c.seed, kind, body)
				}
			}
			c.flush(to)
		}
		arrives := !c.cut[[2]string{from.name, to.name}] && c.rand.Float64() >= c.loss
		for arrives {
			c.after(c.hop+c.upTo(c.jitter), deliver)
			arrives = c.rand.Float64() < c.duplication
		}
	}
}

func (c *cluster) run(d time.Duration) { c.runUntil(d, func() bool { return false }) }

// runUntil returns how long it took for done to hold, or limit.
func (c *cluster) runUntil(limit time.Duration, done func() bool) time.Duration {
	start := c.now
	for !done() {
		next, due := mono.Never, (*host)(nil)
		if len(c.events) > 0 {
			next = c.events[0].at
		}
		for _, h := range c.hosts {
			if h.store != nil && h.store.Deadline() < next {
				next, due = h.store.Deadline(), h
			}
		}
		if next > start.Add(limit) {
			c.now = start.Add(limit)
			break
		}
		c.now = max(c.now, next)
		if due != nil {
			due.store.Tick(c.now, &due.out)
			c.flush(due)
		} else {
			e := c.events[0]
			c.events = c.events[1:]
			e.do()
		}
	}
	return c.now.Sub(start)
}

// gone as a value makes a write a delete.
const gone = "\x00"

func (c *cluster) begin(h *host, key, value string) (id settings.WriteID, err error) {
	wall := time.Unix(1_800_000_000, int64(c.now)).Add(h.skew)
	v := settings.Version{Key: key, Via: h.name, Deleted: value == gone}
	if v.Deleted {
		id, err = h.store.Delete(c.now, wall, key, &h.out)
	} else {
		v.Value = value
		id, err = h.store.Set(c.now, wall, key, value, &h.out)
	}
	if err == nil {
		c.check.Began(c.now, id, v)
	}
	c.flush(h)
	return id, err
}

func (c *cluster) wait(h *host, id settings.WriteID) error {
	c.runUntil(lifetime, func() bool { return h.results[id].ID == id })
	if h.results[id].ID != id {
		c.t.Fatalf("seed %d: write %d did not end within its lifetime", c.seed, id)
	}
	return h.results[id].Err
}

func (c *cluster) write(h *host, key, value string) error {
	id, err := c.begin(h, key, value)
	if err != nil {
		return err
	}
	return c.wait(h, id)
}

// settle ends all faults, and requires the members to converge.
func (c *cluster) settle() {
	c.t.Helper()
	clear(c.cut)
	c.loss, c.jitter, c.slowSync = 0, 0, 0
	for _, h := range c.hosts {
		h.disk.Inject(0, 0)
		c.start(h)
	}
	c.run(2 * time.Second)
	listings := map[string][]settings.Item{}
	for _, h := range c.hosts {
		listings[h.name] = h.store.List()
	}
	c.must(c.check.Settled(listings))
}
