package faults

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

func TestQuorumIsRecoveredFromOneDisk(t *testing.T) {
	underEachAck(t, func(t *testing.T, o lan.ClusterOptions) {
		r := start(t, o)
		r.refused("nothing to recover", "member", "recover", "a")
		r.Upstream.Kill()
		lines := numberedLines(100, 32)
		r.summary(r.handOver(r.Desk, lines), 0)
		r.Await("every node has the backlog", func(s report.Cluster) bool {
			return !slices.ContainsFunc(s.Nodes, func(n report.Member) bool { return !n.Up || n.Quorum.Backlog != 100 })
		})
		for _, n := range r.Nodes[1:] {
			n.Kill()
		}
		for _, n := range r.Nodes[1:] {
			r.must(os.RemoveAll(r.cfg.StateDir(n.Name)))
			n.Start()
		}
		r.reports("node b has lost its state: bring the other voters back, or if too many are lost for good, use `member recover a`")
		r.refused("has no log", "member", "recover", "b")
		r.prints("the only voter", "member", "recover", "a")
		r.startUpstream()
		r.prints("recovered from one node's disk", "accept")
		r.drains(lines)
	})
}

func TestDeadHostsCauseNoElections(t *testing.T) {
	// Linux grants this much unless it is tuned.
	r := start(t, lan.ClusterOptions{Quorum: 5, Settings: map[string]string{"network.socket_buffer": `"208KiB"`}})
	dead := slices.DeleteFunc(slices.Clone(r.Nodes), func(n *lan.Member) bool { return n == r.primary })[:2]
	for _, n := range dead {
		n.Kill()
		n.Unplug()
	}
	for _, n := range r.Nodes {
		n.ForgetNeighbours()
	}
	time.Sleep(7 * time.Second) // The kernel holds datagrams for three seconds at a time.
	for _, n := range r.Status().Nodes {
		if n.Up && (n.Counters["send_errors"] > 0 || *strict && n.Epoch != r.epoch) {
			t.Errorf("%s failed to send %d times, and went from epoch %d to %d", n.Name, n.Counters["send_errors"], r.epoch, n.Epoch)
		}
	}
}
