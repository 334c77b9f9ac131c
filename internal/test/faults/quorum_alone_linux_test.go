package faults

import (
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

func TestQuorumOfOneRestartsAndGrows(t *testing.T) {
	underEachAck(t, func(t *testing.T, o lan.ClusterOptions) {
		const noSpare = "a quorum of one has no spare: use `member add` twice"
		o.Quorum = 1
		r := prepare(t, o)
		r.startMembers()
		serves := func() {
			t.Helper()
			r.noteRoles(r.Await("a lone primary", func(s report.Cluster) bool {
				return s.Health == report.Degraded && s.Epoch > r.epoch && slices.Equal(s.Problems, []string{noSpare}) && !s.Failover.Survived
			}))
		}
		serves()
		l := r.load(loadOptions{batch: 40})
		for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
			r.A.Signal(signal)
			r.A.Wait(patience)
			r.A.Start()
			serves()
			l.flows()
		}

		r.invite("b")
		r.reports("a quorum of two survives no failure: use `member add`")
		l.flows()
		r.invite("c")
		r.recovers()
		r.A.Kill() // The terminal's file names no other node.
		l.flows()
		r.audit()
	})
}

func TestFileWithOneEmptyNodeFoundsNoSecondQuorum(t *testing.T) {
	r := prepare(t, lan.ClusterOptions{Quorum: 1})
	r.startMembers()
	r.Roles()
	r.load(loadOptions{}).finish()
	r.A.Kill()
	r.must(os.RemoveAll(r.cfg.StateDir(r.A.Name)))
	r.A.Start()
	r.mentions("founding a second quorum")
	r.Run("accept")
	r.Roles()
}
