package faults

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/keyring"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/terminal"
)

func TestBodiesFromEmptyToTheLimit(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	sizes := []int{0, 1, 0, 8 << 10, 32 << 10, 64 << 10, terminal.MaxBody - 1, terminal.MaxBody, terminal.MaxBody}
	for size := 1250; size < 1500; size++ { // These sizes lie around the most that one datagram holds.
		sizes = append(sizes, size)
	}
	var input []byte
	for i, size := range sizes {
		for j := range size {
			input = append(input, byte('0'+(i+j)%75))
		}
		input = append(input, '\n')
	}
	path := filepath.Join(t.TempDir(), "input")
	r.must(os.WriteFile(path, input, 0o600))
	r.sameLines("replies", []byte(r.Run("publish", path)), input)

	r.must(os.WriteFile(path, bytes.Repeat([]byte("x"), terminal.MaxBody+1), 0o600))
	r.refused("longer than the limit of 1 MiB", "publish", path)
	r.refused("1 MiB", "publish", "--count", "1", "--size", strconv.Itoa(terminal.MaxBody+1))
	if n := node(r.recovers(), r.primary); n.Counters["requests"] != uint64(len(sizes)) {
		t.Errorf("the primary received %d requests, want %d", n.Counters["requests"], len(sizes))
	}
	r.sameLines("the upstream's output", r.ran.bytes(), input)
	r.figure("%d bodies of 0 to %d bytes", len(sizes), terminal.MaxBody)
}

func TestPublishSaysWhatItCannotReach(t *testing.T) {
	for reason, fault := range map[string]func(*rig){
		"no node answers":           func(r *rig) { r.backup.Kill(); r.primary.Kill() },
		"cannot reach the upstream": func(r *rig) { r.Upstream.Kill() },
		"another key": func(r *rig) {
			// The same file is put beside other keys.
			file, err := os.ReadFile(r.Config)
			r.must(err)
			dir := r.t.TempDir()
			r.Config = filepath.Join(dir, "understudy.toml")
			r.must(os.WriteFile(r.Config, file, 0o600))
			r.must(keyring.Create(filepath.Join(dir, "data.key")))
		},
	} {
		t.Run(reason, func(t *testing.T) {
			r := start(t, lan.ClusterOptions{})
			fault(r)
			r.within("failure", r.refused(reason, "publish", "--count", "1"), 5*time.Second)
			if r.ran.count() > 0 {
				t.Error("the request ran")
			}
		})
	}
}

func TestBadTerminalHoldsUpNoOther(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	var rest []*load
	for range 49 {
		rest = append(rest, r.load(loadOptions{batch: 1, every: 25 * time.Millisecond}))
	}
	restGap := func() (gap time.Duration) {
		for _, l := range rest {
			gap = max(gap, l.gap())
		}
		return gap
	}
	restGap()

	lossy := r.load(loadOptions{host: r.LAN.Host("lossy"), size: 500})
	lossy.host.Lose(0.3)
	lossy.reaches(lossy.replies.count() + 2000)
	r.within("one loses 30%: the others' gap", restGap(), gapLimit)
	r.figure("%d packets dropped", r.bit())
	lossy.finish()

	deaf := r.load(loadOptions{size: 500})
	deaf.replies.hold()
	deaf.flood.Store(true)
	r.Await("its replies pile up", func(s report.Cluster) bool { return node(s, r.primary).Confirmed >= deaf.window/2 })
	stuckAt := deaf.replies.count()
	r.noSwap()
	r.within("one never reads: the others' gap", restGap(), gapLimit)
	for _, l := range rest {
		l.stopping.Store(true)
	}
	for _, l := range rest {
		l.finish()
	}
	if deaf.replies.count() != stuckAt {
		t.Error("it read its replies after all")
	}
	deaf.stopping.Store(true)
	deaf.replies.release()
	r.audit()
}
