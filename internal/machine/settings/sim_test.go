package settings_test

import (
	"errors"
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/test/simdisk"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first seed to simulate")
	seeds     = flag.Uint64("seeds", 250, "how many seeds to simulate")
)

func simulate(t *testing.T, seed uint64) *cluster {
	prompt := seed%4 != 0
	c := newCluster(t, seed, prompt, []string{"a", "b", "x", "y", "z"}[:[]int{3, 3, 3, 5, 4, 2, 1}[seed%7]]...)
	r := c.rand
	c.loss, c.duplication = float64(r.IntN(4))*0.12, float64(r.IntN(3))*0.1
	c.jitter, c.slowSync = c.upTo(lifetime/5)>>r.IntN(6), c.upTo(30*ms)>>r.IntN(6)
	if !prompt {
		c.jitter = c.upTo(2*lifetime) >> r.IntN(3)
	}
	keys, pace, calm := 1+r.IntN(8), 60*ms>>r.IntN(5), r.IntN(60)
	for i := range 300 {
		h := c.hosts[r.IntN(len(c.hosts))]
		switch n := r.IntN(20 + calm); {
		case n == 0:
			c.crash(h)
		case n == 1:
			h.disk.Inject(simdisk.Fault(1+r.IntN(3)), r.IntN(6))
		case n == 2:
			for _, other := range c.hosts {
				c.crash(other)
			}
			fallthrough
		case n == 3:
			for _, other := range c.hosts {
				c.start(other)
			}
		case n < 7:
			c.cut[[2]string{h.name, c.names[r.IntN(len(c.names))]}] = true
		case n == 7:
			clear(c.cut)
		case n < 10:
			h.skew = time.Duration(r.IntN(3)-1) * time.Hour
		case h.store == nil:
			c.start(h)
		default:
			value := fmt.Sprint(i)
			if r.IntN(4) == 0 {
				value = gone
			}
			if _, err := c.begin(h, fmt.Sprint("app.", r.IntN(keys)), value); !errors.Is(err, settings.ErrBusy) {
				c.must(err)
			}
		}
		c.run(c.upTo(pace) * time.Duration(r.IntN(2)))
	}
	c.settle()
	c.must(c.write(c.hosts[0], "halt", "true"))
	return c
}

func TestSimulation(t *testing.T) {
	seen := map[string]int{}
	for i := range *seeds {
		for what, n := range simulate(t, *firstSeed+i).seen {
			seen[what] += n
		}
	}
	t.Log(seen)
	if *seeds >= 100 && len(seen) != 5 {
		t.Errorf("some outcomes were never reached: %v", seen)
	}
}

func TestSeedReplays(t *testing.T) {
	a, b := simulate(t, 3), simulate(t, 3)
	if a.sentBytes != b.sentBytes || fmt.Sprint(a.hosts[0].store.List()) != fmt.Sprint(b.hosts[0].store.List()) {
		t.Fatal("two runs of one seed differ")
	}
}
