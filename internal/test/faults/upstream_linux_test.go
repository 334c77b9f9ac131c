package faults

import (
	"bytes"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/internal/wire"
)

func TestAbsentOrSlowUpstreamCausesNoSwap(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	l := r.load(loadOptions{})
	for _, c := range []struct{ fault, cure func() }{
		{r.Upstream.Freeze, r.Upstream.Thaw},
		{r.Upstream.Isolate, r.LAN.Heal},
	} {
		c.fault()
		r.AwaitHealth(report.Down)
		r.noSwap()
		c.cure()
		r.recovers()
		l.flows()
	}

	r.ran.hold()
	r.unconfirmed(1000)
	if s := r.noSwap(); !s.Upstream.Up {
		t.Error("an upstream whose handler is stuck counts as down")
	}
	r.ran.slowTo(time.Millisecond)
	r.noSwap()
	r.ran.release()
	r.figure("longest stall %v with no swap", l.gap().Round(time.Millisecond))
	r.audit()
}

func TestUpstreamRestartsWithNoJournal(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	l := r.load(loadOptions{})
	r.ran.hold()
	r.unconfirmed(1000)
	r.Upstream.Signal(syscall.SIGKILL)
	r.ran.release()
	r.Upstream.Wait(patience)
	ranBefore := r.ran.bytes()
	r.AwaitHealth(report.Down)
	r.noSwap()
	r.startUpstream()

	if code := l.Wait(patience); code == 0 {
		t.Error("publish succeeded")
	}
	<-l.done
	// A request with no reply prints an empty line.
	printed := l.replies.bytes()
	replied := append(bytes.TrimRight(printed, "\n"), '\n')
	unknown := len(printed) - len(replied)
	if !bytes.HasPrefix(l.input(), ranBefore) || !bytes.HasPrefix(ranBefore, replied) {
		t.Errorf("%d bytes ran and %d were replied, but each is not the start of the one before", len(ranBefore), len(replied))
	}
	if said := strings.Count(l.Stderr(), ": unknown: "); unknown < 1000 || said != unknown || !strings.Contains(l.Stderr(), wire.RefusedUnknown.String()) {
		t.Errorf("%d requests got no reply, and %d were called unknown", unknown, said)
	}
	r.figure("%d unknown", unknown)

	// The audit fails if the new upstream runs anything of the old stream.
	r.loads = nil
	r.load(loadOptions{}).reaches(1000)
	r.recovers()
	r.audit()
}

func TestFailoverWithABacklogCausesNoStorm(t *testing.T) {
	const backlog, lines = 10_000, 12_500
	r := start(t, lan.ClusterOptions{})
	r.ran.hold()
	l := r.startLoad(loadOptions{lines: lines, batch: 100, window: 16384})
	r.unconfirmed(backlog)
	lan.Eventually(t, patience, "the backup has overheard every request", func() bool {
		return node(r.Status(), r.backup).Counters["requests"] == lines
	})

	stop := r.tap(r.backup.Host)
	r.ran.slowTo(200 * time.Microsecond)
	r.crash()
	l.reaches(lines)
	records := r.open(stop())
	forwards, requests, confirms := items(records, wire.Forwards), items(records, wire.Requests), items(records, wire.Confirms)
	r.figure("after the crash %d requests forwarded and %d resent by the terminal", forwards, requests)
	if confirms < backlog/2 {
		t.Errorf("the tap saw only %d confirms", confirms)
	}
	if forwards > lines+lines/10 || requests > lines/10 {
		t.Errorf("a storm: %d forwards and %d resends for %d requests", forwards, requests, lines)
	}
	r.noSwap()
	r.audit()
}

// unconfirmed waits until both nodes hold so many requests that have no outcome.
func (r *rig) unconfirmed(requests int) {
	r.t.Helper()
	r.Await("a backlog", func(s report.Cluster) bool { return min(node(s, r.A).Sent, node(s, r.B).Sent) >= requests })
}
