package faults

import (
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

// findsNarrow waits until a node names its path to the upstream.
func (r *rig) findsNarrow(n *lan.Member, mtu int) {
	r.t.Helper()
	r.Await("a narrow path is named", func(s report.Cluster) bool {
		m := node(s, n)
		return m.Node != nil && slices.Contains(m.NarrowPaths, report.NarrowPath{Peer: "the upstream", MTU: mtu})
	})
}

func TestNarrowPathIsNamedAndWorkedAround(t *testing.T) {
	for name, o := range map[string]lan.ClusterOptions{"pair": {}, "quorum": threeNodes(config.AckDisk)} {
		t.Run(name, func(t *testing.T) {
			r := start(t, o)
			l := r.load(loadOptions{batch: 1, size: 3000, window: 16})
			r.Upstream.Narrow(1400)
			for _, n := range r.Nodes {
				r.findsNarrow(n, 1400)
			}
			l.flows()
			for _, command := range [][]string{{"status"}, {"doctor", "--querier-wait", "1ms"}} {
				if _, output := r.command(command...); !strings.Contains(output, "between node a and the upstream, so they send 1400 bytes") {
					t.Errorf("%s does not name the path:\n%s", command[0], output)
				}
			}

			// The operator's commands, and the terminal on that host, need no more than this.
			r.Desk.Narrow(576)
			old, _ := r.RolesIn(r.AwaitHealth(report.OK))
			old.Kill()
			l.reaches(int(l.fed.Load()) + 1)
			old.Start()

			r.LAN.Heal()
			r.Await("every path is mended", func(s report.Cluster) bool { return s.Health == report.OK && len(s.NarrowPaths()) == 0 })
			r.audit()
		})
	}
}

func TestUpstreamWithALargerMTUIsHeard(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	r.rewrite("# mtu = 1500", "mtu = 1400")
	for _, n := range r.Nodes {
		n.Kill()
		n.Start()
		r.AwaitHealth(report.OK)
	}
	r.load(loadOptions{batch: 1, size: 3000, window: 16}).flows()
	r.audit()
}

func TestConfirmGroupBlockedBetweenConnectorsIsNamed(t *testing.T) {
	r := prepare(t, lan.ClusterOptions{HTTP: true})
	r.serve(new(atomic.Int64))
	r.Start()
	r.noteRoles(r.AwaitHealth(report.OK))
	for _, n := range []*lan.Member{r.primary, r.backup} {
		n.DropGroup(r.cfg.Network.ConfirmGroup)
		if s := r.complains("node " + n.Name + " " + string(report.DeafToFacts)); s.Health != report.Degraded {
			t.Errorf("health is %s", s.Health)
		}
		r.LAN.Heal()
		r.recovers()
	}
}

// rewrite changes the file, for the processes that start from now on.
func (r *rig) rewrite(old, replacement string) {
	r.t.Helper()
	text, err := os.ReadFile(r.Config)
	r.must(err)
	if !strings.Contains(string(text), old) {
		r.t.Fatalf("the file has no %q", old)
	}
	r.must(os.WriteFile(r.Config, []byte(strings.ReplaceAll(string(text), old, replacement)), 0o600))
}
