package settings_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/wire"
)

func trio(t *testing.T) (c *cluster, a, b, x *host) {
	c = newCluster(t, 1, true, "a", "b", "x")
	return c, c.hosts[0], c.hosts[1], c.hosts[2]
}

func halted(h *host) bool {
	_, halted := h.store.Snapshot().Halted()
	return halted
}

// fill sets the keys prefix+from up to prefix+to, as many at once as it may.
func (c *cluster) fill(h *host, prefix string, from, to int) {
	for i := from; i < to; i++ {
		id, err := c.begin(h, fmt.Sprint(prefix, i), "1")
		c.must(err)
		if i%settings.MaxWrites == 0 || i == to-1 {
			c.must(c.wait(h, id))
		}
	}
}

func TestWriteTakesFiveHopsAndTwoSyncs(t *testing.T) {
	c, a, b, x := trio(t)
	c.run(time.Second)
	start := c.now
	c.must(c.write(x, "halt", "true"))
	if took := c.now.Sub(start); took > 5*c.hop+2*c.sync || !halted(a) || !halted(b) || !halted(x) {
		t.Fatalf("took %v; halted: %t %t %t", took, halted(a), halted(b), halted(x))
	}
}

func TestMajorityIsNeeded(t *testing.T) {
	c, a, b, x := trio(t)
	c.crash(x)
	c.must(c.write(a, "halt", "true"))
	c.crash(b)
	err := c.write(a, "halt", gone)
	if !errors.Is(err, settings.ErrNotConfirmed) || !strings.Contains(err.Error(), `["b" "x"]`) || !halted(a) {
		t.Fatalf("%v; halted %t", err, halted(a))
	}
	c.settle()
	if !halted(x) {
		t.Fatal("the unanswered delete took effect")
	}
}

func TestStagedVersionIsListedAndThenDropped(t *testing.T) {
	c, a, b, x := trio(t)
	c.must(errors.Join(c.write(a, "app.gone", gone), c.write(a, "halt", "false")))
	id, err := c.begin(a, "halt", "true")
	c.must(err)
	c.run(2 * c.hop)
	c.crash(b)
	c.crash(x)
	states := func() (s string) {
		for _, item := range a.store.List() {
			s += fmt.Sprintf("%s=%s %s;", item.Key, item.Value, item.State)
		}
		return s
	}
	const settled = "app.gone= deleted;halt=false live;"
	if _, ok := a.store.Get("app.gone"); ok || states() != settled+"halt=true staged;" {
		t.Fatal(states())
	}
	if err := c.wait(a, id); !errors.Is(err, settings.ErrNotConfirmed) {
		t.Fatal(err)
	}
	c.settle()
	if v, _ := a.store.Get("halt"); v.Value != "false" || states() != settled {
		t.Fatal(states())
	}
}

func TestConfirmedWriteOutlivesItsMember(t *testing.T) {
	c, a, b, x := trio(t)
	c.crash(x)
	a.skew, x.skew = time.Hour, -time.Hour
	c.must(c.write(a, "halt", "true"))
	c.crash(a)
	c.crash(b)
	c.start(b)
	c.start(x)
	c.run(20 * ms)
	if !halted(b) || !halted(x) {
		t.Fatal("the halt was lost")
	}
	c.must(c.write(x, "halt", gone))
	c.settle()
	if halted(a) {
		t.Fatal("the halt came back")
	}
}

// The write of a fast clock is live at its own member alone, which then dies.
// The others must remember its stamp, through a restart.
func TestEchoedStampSurvivesRestart(t *testing.T) {
	c, a, b, x := trio(t)
	c.crash(x)
	a.skew = time.Hour
	_, err := c.begin(a, "halt", "true")
	c.must(err)
	c.run(2 * c.hop)
	c.cut[[2]string{"a", "b"}] = true
	c.run(10 * ms)
	if !halted(a) || halted(b) {
		t.Fatalf("halted: %t %t", halted(a), halted(b))
	}
	c.crash(a)
	c.crash(b)
	c.start(b)
	c.start(x)
	c.must(c.write(x, "halt", gone))
	c.settle()
	if halted(a) {
		t.Fatal("the halt outranks the later delete")
	}
}

// A fast clock's write gets through to nobody until it is about to end.
func TestWriteThatEndedUnconfirmedStaysBehind(t *testing.T) {
	c, a, b, _ := trio(t)
	a.skew = time.Hour
	id, err := c.begin(a, "halt", "true")
	c.must(err)
	c.run(c.hop)
	c.cut[[2]string{"a", "b"}], c.cut[[2]string{"a", "x"}] = true, true
	hop, delay := c.hop, lifetime/4-ms
	c.run(lifetime - delay + 2*ms)
	clear(c.cut)
	c.hop = delay
	if err := c.wait(a, id); !errors.Is(err, settings.ErrNotConfirmed) {
		t.Fatal(err)
	}
	c.hop = hop
	c.crash(a)
	c.must(c.write(b, "halt", "false"))
	c.settle()
	if halted(b) {
		t.Fatal("the confirmed write was replaced")
	}
}

func TestCatchingUpIsQuickAndIdlingCheap(t *testing.T) {
	c, a, _, x := trio(t)
	c.crash(x)
	c.fill(a, "block.", 0, 1000)
	c.run(time.Second)
	c.start(x)
	caughtUp := func() bool { return x.store.Synced() }
	if took := c.runUntil(time.Second, caughtUp); took > 30*ms || len(x.store.List()) != 1000 {
		t.Fatalf("%d keys after %v", len(x.store.List()), took)
	}

	c.crash(x)
	c.must(c.write(a, "block.7", gone))
	c.run(time.Second)
	c.sentBytes = 0
	c.start(x)
	c.run(100 * ms)
	if _, blocked := x.store.Snapshot().Blocked("7"); blocked || c.sentBytes > 16<<10 {
		t.Fatalf("blocked %t after %d bytes", blocked, c.sentBytes)
	}

	c.settle()
	c.sentBytes = 0
	syncs := a.disk.Syncs()
	c.run(10 * time.Second)
	if c.sentBytes > 3*40*11 || a.disk.Syncs() != syncs {
		t.Fatalf("idle: %d bytes, %d syncs", c.sentBytes, a.disk.Syncs()-syncs)
	}
}

func TestCatchingUpUnderLoss(t *testing.T) {
	c, a, _, x := trio(t)
	c.crash(x)
	c.fill(a, "app.", 0, 1000)
	c.loss = 0.3
	c.start(x)
	c.run(5 * time.Second)
	if len(x.store.List()) != 1000 {
		t.Fatalf("%d keys", len(x.store.List()))
	}
}

func TestKeyLimit(t *testing.T) {
	c, a, b, _ := trio(t)
	c.fill(a, "app.", 0, settings.MaxKeys-1)
	first, err := c.begin(a, "app.a", "1")
	c.must(err)
	second, err := c.begin(b, "app.b", "1")
	c.must(err)
	if _, err := c.begin(a, "app.c", "1"); !errors.Is(err, settings.ErrFull) {
		t.Fatalf("the last place was given twice by one member: %v", err)
	}
	c.must(errors.Join(c.wait(a, first), c.wait(b, second), c.write(a, "app.0", gone)))
	if err := c.write(b, "app.c", "1"); !errors.Is(err, settings.ErrFull) {
		t.Fatalf("a tombstone freed its place: %v", err)
	}
	c.must(errors.Join(c.write(a, "app.0", "2"), c.write(a, "halt", "true"), c.write(a, "block.desk", "true")))
	c.settle()
}

func TestWritesUnderWayAreBounded(t *testing.T) {
	c, a, _, _ := trio(t)
	for i := range settings.MaxWrites {
		_, err := c.begin(a, "app.n", fmt.Sprint(i))
		c.must(err)
	}
	if _, err := c.begin(a, "app.n", "more"); !errors.Is(err, settings.ErrBusy) {
		t.Fatal(err)
	}
	c.settle()
	if got, _ := a.store.Snapshot().App("n"); got != fmt.Sprint(settings.MaxWrites-1) || c.seen["confirmed"] != settings.MaxWrites {
		t.Fatalf("%q after %v", got, c.seen)
	}
}

func TestJournalStaysSmall(t *testing.T) {
	c, a, _, _ := trio(t)
	c.must(c.write(a, "app.old", "kept"))
	for i := range 3000 {
		c.must(c.write(a, "rate.desk", fmt.Sprint(i+1)))
	}
	c.crash(a)
	c.start(a)
	old, _ := a.store.Snapshot().App("old")
	if rate, _ := a.store.Snapshot().Rate("desk"); a.log.Size() > 512<<10 || rate != 3000 || old != "kept" {
		t.Fatalf("%d bytes, rate %d, %q", a.log.Size(), rate, old)
	}
}

func TestLargestWriteFitsSmallestDatagram(t *testing.T) {
	long := func(s string) string { return strings.Repeat(s, wire.MaxName) }
	c := newCluster(t, 1, true, long("a"), long("b"), long("x"))
	c.crash(c.hosts[2])
	c.must(c.write(c.hosts[0], "block."+long("t"), "on:"+strings.Repeat("r", settings.MaxValue-3)))
	c.settle()
}

func TestMemberIsReplaced(t *testing.T) {
	c := newCluster(t, 1, true, "a", "b", "x", "y")
	a, b, x, y := c.hosts[0], c.hosts[1], c.hosts[2], c.hosts[3]
	setMembers := func(names ...string) {
		for _, h := range c.hosts {
			if h.store != nil {
				c.must(h.store.SetMembers(names))
			}
		}
	}
	setMembers("a", "b", "x")
	if _, err := c.begin(y, "halt", "true"); err == nil {
		t.Fatal("a stranger took a write")
	}
	c.cut[[2]string{"a", "b"}], c.cut[[2]string{"a", "x"}] = true, true
	if err := c.write(a, "halt", "true"); !errors.Is(err, settings.ErrNotConfirmed) {
		t.Fatalf("a stranger's answer counted: %v", err)
	}
	clear(c.cut)
	c.must(c.write(a, "halt", "true"))
	c.crash(x)
	for _, names := range [][]string{{"a", "b", "x", "y"}, {"a", "b", "y"}} {
		setMembers(names...)
		if b.store.Synced() {
			t.Fatal("synced before any digest")
		}
		c.run(50 * ms)
		if !b.store.Synced() || !halted(y) {
			t.Fatalf("%q: not synced", names)
		}
	}
	c.must(c.write(y, "halt", gone))
	for _, bad := range [][]string{nil, {"a", "a"}, {"a\n"}} {
		if a.store.SetMembers(bad) == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func TestBadWritesNameTheCause(t *testing.T) {
	c, a, _, _ := trio(t)
	for _, bad := range [][3]string{
		{"hlat", "true", `nearest is "halt"`},
		{"HALT", "true", `nearest is "halt"`},
		{"halt.desk", "true", `nearest is "halt"`},
		{"blok.desk-7", "true", `nearest is "block.desk-7"`},
		{"rate_desk.7", "5", `nearest is "rate.desk.7"`},
		{"block.", "true", `nearest is "block.TERMINAL"`},
		{"", "true", "unknown key"},
		{"drain.bb", "true", `nearest is "b"`},
		{"block." + strings.Repeat("é", 33), "true", "66 bytes, and the limit is 64"},
		{strings.Repeat("k", 5000), "true", "5000 bytes"},
		{"block.a\x1b[2J", "true", `unprintable character '\x1b'`},
		{"block.\xff", "true", "not valid UTF-8"},
		{"halt", "flase", "true or false"},
		{"halt", "", "true or false"},
		{"halt", "true\r", `unprintable character '\r'`},
		{"rate.desk", "0", "block it"},
		{"rate.desk", "-5", "whole number"},
		{"rate.desk", "1.5", "whole number"},
		{"rate.desk", "5/m", "a second"},
		{"app.x", strings.Repeat("v", 257), "the limit is 256"},
		{"hlat", gone, `nearest is "halt"`},
	} {
		if _, err := c.begin(a, bad[0], bad[1]); err == nil || !strings.Contains(err.Error(), bad[2]) {
			t.Errorf("%q = %q: %v; want %s", bad[0], bad[1], err, bad[2])
		}
	}
}

func TestSnapshot(t *testing.T) {
	c, a, _, _ := trio(t)
	const desk = "<script> 机.7"
	describe := func(s *settings.Snapshot) string {
		return fmt.Sprintln(fmt.Sprintln(s.Halted()), fmt.Sprintln(s.Blocked(desk)), fmt.Sprintln(s.Rate(desk)),
			s.Drained("b"), fmt.Sprintln(s.App("max.size")))
	}
	empty := a.store.Snapshot()
	settle := func(values ...string) *settings.Snapshot {
		for i, key := range []string{"halt", "block." + desk, "rate." + desk, "drain.b", "app.max.size"} {
			c.must(c.write(a, key, values[i]))
		}
		return a.store.Snapshot()
	}
	full := settle("True: closed: 17:00", "on", "500/s", "1", "false")
	lifted := settle("false", gone, gone, "off: mended", gone)
	if got := strings.Join(strings.Fields(describe(full)), " "); got != "closed: 17:00 true true 500 true true false true" {
		t.Errorf("got %q", got)
	}
	if none := describe(new(settings.Snapshot)); describe(empty) != none || describe(lifted) != none || lifted != a.store.Snapshot() {
		t.Errorf("empty is %q, lifted is %q", describe(empty), describe(lifted))
	}
	if allocs := testing.AllocsPerRun(10, func() {
		full.Halted()
		full.Blocked(desk)
		full.Rate(desk)
		full.Drained("b")
		full.App("max.size")
	}); allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}
