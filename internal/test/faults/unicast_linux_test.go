package faults

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/keyring"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/internal/wire"
)

// awaitWay waits until the primary has confirmed many requests with none of the
// responses on the group, or with many.
func (r *rig) awaitWay(byGroup bool) {
	r.t.Helper()
	from := node(r.Status(), r.primary).Counters
	r.Await(fmt.Sprint("responses go by the group: ", byGroup), func(s report.Cluster) bool {
		now := node(s, r.primary).Counters
		if now["confirmed"] < from["confirmed"]+500 {
			return false
		}
		grouped := now["responses_by_group"] - from["responses_by_group"]
		from = now
		return byGroup && grouped > 10 || !byGroup && grouped == 0
	})
}

func TestResponsesUseTheGroupOnlyWhereUnicastDoesNotArrive(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	host := r.LAN.Host("firewalled")
	l := r.load(loadOptions{host: host})
	r.awaitWay(false)
	host.DropUnicast()
	r.awaitWay(true)
	r.crash()
	l.flows()
	r.LAN.Heal()
	r.awaitWay(false)
	r.audit()
}

var crowd = flag.Int("crowd", 0, "the terminals in a crowd, a multiple of 4 (default 40, or 1000 if strict)")

func TestACrowdOfTerminalsIsCheapAndFailsOverAtOnce(t *testing.T) {
	const hosts, memoryLimit = 4, 128 << 20
	terminals := cmp.Or(*crowd, 40)
	if *strict {
		terminals = cmp.Or(*crowd, 1000)
	}
	r := start(t, lan.ClusterOptions{})
	ring, err := keyring.Load("keys.data", r.cfg.Keys.Data)
	r.must(err)
	dir := t.TempDir()
	var crowds []*lan.Process
	for h := range hosts {
		cmd := exec.Command(os.Args[0])
		cmd.Env = append(os.Environ(), crowdConfig+"="+r.Config)
		for i := range terminals / hosts {
			name := fmt.Sprintf("till-%d-%d", h, i)
			path := filepath.Join(dir, name)
			r.must(keyring.SaveTerminal(path, ring.Send.Issue(wire.NewTerminal(name, 1))))
			cmd.Args = append(cmd.Args, path)
		}
		crowds = append(crowds, r.LAN.Host("crowd"+strconv.Itoa(h)).StartCmd(cmd))
	}
	for _, p := range crowds {
		p.Await("the crowd has started", patience)
	}
	l := r.load(loadOptions{every: time.Millisecond, batch: 1})
	r.Await("status counts them", func(s report.Cluster) bool {
		issued := 0
		for _, f := range s.Terminals {
			if f.Issued {
				issued += f.Count
			}
		}
		return issued == terminals
	})
	allCall := func() {
		seen := len(r.ran.bytes())
		lan.Eventually(t, patience, "every terminal calls", func() bool {
			names := map[string]bool{}
			for line := range strings.Lines(string(r.ran.bytes()[seen:])) {
				if strings.HasPrefix(line, "till-") {
					names[line] = true
				}
			}
			return len(names) == terminals
		})
	}
	allCall()
	r.noSwap()
	r.figure("%d terminals: longest gap before the fault %v", terminals, l.gap().Round(100*time.Microsecond))
	r.figure("%d responses went by the group", node(r.Status(), r.primary).Counters["responses_by_group"])
	for _, m := range r.Nodes {
		r.figure("node %s peaked at %d MB", m.Name, m.PeakMemory()>>20)
		if m.PeakMemory() > memoryLimit {
			t.Errorf("node %s took %d MB", m.Name, m.PeakMemory()>>20)
		}
	}
	l.gap()
	r.primary.Kill()
	l.flows()
	r.within("gap", l.gap(), 10*time.Millisecond)
	allCall()
	for _, p := range crowds {
		if p.Exited() {
			t.Errorf("a terminal failed: %s", p.Stderr())
		}
	}
}
