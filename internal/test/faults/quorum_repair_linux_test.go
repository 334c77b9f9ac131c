package faults

import (
	"fmt"
	"os"
	"slices"
	"strings"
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

func TestDeadHostsLeaveRoomInTheSocket(t *testing.T) {
	const stockBuffer = 2 * 208 << 10 // An untuned Linux grants twice this setting, and no more.
	r := start(t, lan.ClusterOptions{Quorum: 5, Settings: map[string]string{"network.socket_buffer": `"208KiB"`}})
	dead := slices.DeleteFunc(slices.Clone(r.Nodes), func(n *lan.Member) bool { return n == r.primary })[:2]
	for _, n := range dead {
		n.Kill()
		n.Unplug()
	}
	for _, n := range r.Nodes {
		n.ForgetNeighbours()
	}
	// The kernel holds datagrams for three seconds at a time, and the first include those
	// from before the hosts counted as silent.
	time.Sleep(3500 * time.Millisecond)
	most := 0
	for end := time.Now().Add(3500 * time.Millisecond); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
		most = max(most, r.unsentBytes(r.primary))
	}
	r.figure("%d bytes waited in a socket", most)
	if most == 0 || most > stockBuffer/2 {
		t.Errorf("%d bytes waited for the dead hosts, in a socket for %d", most, stockBuffer)
	}
	if *strict {
		r.noSwap()
	}
}

// unsentBytes returns the most that the kernel charges to one of a member's UDP sockets.
func (r *rig) unsentBytes(m *lan.Member) (most int) {
	table, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/udp", m.Pid()))
	r.must(err)
	for line := range strings.Lines(string(table)) {
		var unsent int
		if _, err := fmt.Sscanf(strings.Fields(line)[4], "%x:", &unsent); err == nil {
			most = max(most, unsent)
		}
	}
	return most
}
