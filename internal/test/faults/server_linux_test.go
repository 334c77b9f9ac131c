package faults

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/machine/probe"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/internal/wire"
)

// serve runs the HTTP server of a cluster with a connector, and counts its requests.
func (r *rig) serve(requests *atomic.Int64) (stop func()) {
	var listener net.Listener
	var err error
	r.Upstream.Do(func() { listener, err = net.Listen("tcp", r.UpstreamAddress().String()) })
	r.must(err)
	server := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }), ReadHeaderTimeout: patience}
	go func() { _ = server.Serve(listener) }()
	stop = func() { _ = server.Close() }
	r.t.Cleanup(stop)
	return stop
}

func TestPrimaryThatAloneCannotReachTheServerIsSwapped(t *testing.T) {
	inEachArrangement(t, cutPrimaryFromServer)
}

func cutPrimaryFromServer(t *testing.T, o lan.ClusterOptions) {
	o.HTTP = true
	r := prepare(t, o)
	var requests atomic.Int64
	stop := r.serve(&requests)
	r.Start()
	r.noteRoles(r.AwaitHealth(report.OK))

	// A server that dies and returns does so for every node.
	stop()
	r.AwaitHealth(report.Down)
	r.complains("connection refused")
	time.Sleep(2 * probe.CheckEvery)
	r.serve(&requests)
	r.recovers()
	time.Sleep(2 * probe.CheckEvery)
	r.noSwap()

	epoch := r.epoch
	old := r.elect(func() { r.primary.CutTo(r.Upstream.Host) })
	r.electedBecause(wire.ReasonUpstream)
	// A quorum still has a third node that could serve.
	s := r.complains("node " + old.Name + " cannot get requests served")
	if s.Health != report.Degraded || s.Epoch != epoch+1 || s.Failover.Survived != (o.Quorum > 0) {
		t.Errorf("after the swap: %s, %+v", s.Health, s.Failover)
	}
	if n := requests.Load(); n != 0 {
		t.Errorf("the checks sent %d requests", n)
	}
}

// moveUpstream restarts a node with a file that names another port for the upstream.
func (r *rig) moveUpstream(n *lan.Member) {
	text, err := os.ReadFile(r.Config)
	r.must(err)
	moved := filepath.Join(filepath.Dir(r.Config), "moved.toml")
	r.must(os.WriteFile(moved, []byte(strings.Replace(string(text), r.UpstreamAddress().String(), r.Upstream.Addr.String()+":7999", 1)), 0o600))
	n.Signal(syscall.SIGTERM)
	n.Wait(patience)
	n.Command = append(n.Command, "--config", moved)
	n.Start()
	r.reports("node %s %s", n.Name, report.Astray)
}

func TestNodeWithAnotherUpstreamTakesOverOnlyWhenTold(t *testing.T) {
	for name, o := range map[string]lan.ClusterOptions{"pair": {}, "quorum": threeNodes(config.AckDisk)} {
		t.Run(name, func(t *testing.T) {
			r := start(t, o)
			for _, n := range r.Nodes {
				if n != r.primary {
					r.moveUpstream(n)
				}
			}
			if s := r.sameRoles(r.complains("the files differ in upstream")); s.Health != report.Degraded || s.Failover.Survived {
				t.Errorf("%s, %+v", s.Health, s.Failover)
			}
			r.primary.Kill()
			r.outwait()
			if s := r.Status(); s.Primary != nil {
				t.Fatalf("%s took over", *s.Primary)
			}
			for _, n := range r.Nodes {
				if n != r.primary {
					r.command("promote", n.Name) // A quorum's second node refuses if the first has won.
				}
			}
			r.Await("a promoted node leads", func(s report.Cluster) bool { return s.Primary != nil })
		})
	}
}

func TestUpstreamMovesByARollingChange(t *testing.T) {
	for name, o := range map[string]lan.ClusterOptions{"pair": {}, "quorum": threeNodes(config.AckDisk)} {
		t.Run(name, func(t *testing.T) {
			r := start(t, o)
			for _, n := range r.Nodes {
				if n != r.primary {
					r.moveUpstream(n)
				}
			}
			moved := r.backup.Command[len(r.backup.Command)-2:]
			r.Upstream.Host.Start(lan.Binary(t), append([]string{"upstream"}, moved...)...)
			r.Await("every node has an upstream", func(s report.Cluster) bool {
				return !slices.ContainsFunc(s.Nodes, func(n report.Member) bool { return !n.Upstream })
			})
			r.primary.Signal(syscall.SIGTERM)
			r.primary.Wait(patience)
			r.Await("another node takes over", func(s report.Cluster) bool { return s.Primary != nil })
			r.primary.Command = append(r.primary.Command, moved...)
			r.primary.Start()
			r.AwaitHealth(report.OK)
		})
	}
}

func TestRestartsKeepTheTimeOfASwap(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	before := r.recovers().History
	for _, m := range []*lan.Member{r.backup, r.Arbiters[0]} {
		m.Kill()
		m.Start()
		r.recovers()
	}
	r.crash() // Now no process is left that saw the first swap.
	after := r.Status().History
	if len(after) != len(before)+1 || !after[len(before)-1].Time.Equal(before[len(before)-1].Time) {
		t.Errorf("the history was %v, and is %v", before, after)
	}
}
