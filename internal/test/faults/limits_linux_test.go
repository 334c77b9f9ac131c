package faults

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

const refusalLimit = 500 * time.Millisecond

func TestLimitOfStreams(t *testing.T) {
	r := start(t, lan.ClusterOptions{Settings: map[string]string{"limits.streams": "16"}})
	l := r.load(loadOptions{streams: 12}) // This is the share of one terminal.
	r.within("refusal", r.refused("limits.streams", "publish", "--count", "1"), refusalLimit)
	l.flows()
	l.finish()
	r.load(loadOptions{streams: 12})
	r.audit()
}

func TestLimitOfQueuedBytes(t *testing.T) {
	const (
		limit   = 16 << 20
		size    = 256 << 10
		offered = 8 * limit
		// The garbage collector lets the heap double, and an idle process needs some too.
		mostMemory = 2*limit + 40<<20
	)
	r := start(t, lan.ClusterOptions{Settings: map[string]string{"limits.queue_bytes": `"16MiB"`}})
	r.ran.hold()
	l := r.startLoad(loadOptions{streams: 128, size: size, lines: offered / size})
	l.flood.Store(true)
	lan.Eventually(t, patience, "the terminal takes it all", func() bool { return l.fed.Load() == offered/size })
	s := r.Await("the primary turns requests away", func(s report.Cluster) bool { return node(s, r.primary).Counters["terminal_refused"] > 0 })
	r.noSwap()
	r.within("refusal", r.refused("limits.queue_bytes", "publish", "--count", "1"), refusalLimit)
	for _, n := range s.Nodes {
		if n.QueuedBytes > limit {
			t.Errorf("%s holds %d bytes", n.Name, n.QueuedBytes)
		}
	}

	r.ran.release()
	l.finish()
	for _, m := range []*lan.Member{r.primary, r.backup, r.Upstream} {
		peak := r.peakMemory(m)
		r.figure("%s peaked at %d MiB", m.Name, peak>>20)
		if peak > mostMemory {
			t.Errorf("%s used %d MiB with queues limited to %d MiB", m.Name, peak>>20, limit>>20)
		}
	}
	r.load(loadOptions{})
	r.audit()
}

func (r *rig) peakMemory(m *lan.Member) int {
	r.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.Pid()))
	r.must(err)
	_, field, _ := strings.Cut(string(status), "VmHWM:")
	var kib int
	_, err = fmt.Sscan(field, &kib)
	r.must(err)
	return kib << 10
}
