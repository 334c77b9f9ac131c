package faults

import (
	"strings"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/internal/wire"
)

// rejoinLimit allows for a check of the interface once a second.
const rejoinLimit = 2 * time.Second

func TestNodeOutlivesItsInterface(t *testing.T) {
	for name, c := range map[string]struct {
		fault func(*lan.Host)
		cause string
	}{
		"down":         {(*lan.Host).LinkDown, "eth0 is down"},
		"deleted":      {(*lan.Host).DeleteInterface, "no interface matches"},
		"address lost": {(*lan.Host).RemoveAddress, "no interface matches"},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, lan.ClusterOptions{})
			l := r.load(loadOptions{})
			m := r.primary
			waits, why, joins := r.logs(m, "waiting for the network"), r.logs(m, c.cause), r.logs(m, "joined the network")
			r.swap(func() { c.fault(m.Host) }, wire.ReasonSilent)
			waits()
			why()
			r.rejoins(m, joins)

			// The same again, now that it is the backup.
			waits, joins = r.logs(m, c.cause), r.logs(m, "joined the network")
			c.fault(m.Host)
			waits()
			r.rejoins(m, joins)
			r.within("gap", l.gap(), gapLimit)

			r.crash()
			l.flows()
			r.audit()
		})
	}
}

func TestNodeStartsBeforeItHasAnAddress(t *testing.T) {
	r := prepare(t, lan.ClusterOptions{})
	r.B.RemoveAddress()
	r.startMembers()
	r.B.Await("waiting for the network", patience)
	r.B.Await("no interface matches", patience)
	l := r.load(loadOptions{})
	r.noteRoles(r.reports("node b does not answer"))
	r.rejoins(r.B, r.logs(r.B, "joined the network"))
	r.crash()
	l.flows()
	r.audit()
}

func (r *rig) rejoins(m *lan.Member, joins func()) {
	r.t.Helper()
	began := time.Now()
	m.Reconnect()
	joins()
	r.recovers()
	r.within("rejoin", time.Since(began), rejoinLimit)
}

func TestSecondProcessUnderALiveNameIsRefused(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	l := r.load(loadOptions{})
	other := r.LAN.Host("other")
	var longest time.Duration
	for _, m := range []*lan.Member{r.primary, r.backup, r.Arbiters[0]} {
		// On a host of its own it would have a state directory of its own.
		cmd := r.Command(m.Command[1:4]...)
		cmd.Env = append(cmd.Environ(), "STATE_DIRECTORY="+t.TempDir())
		began := time.Now()
		second := other.StartCmd(cmd)
		code := second.Wait(patience)
		longest = max(longest, time.Since(began))
		if said := second.Stderr(); code == 0 || !strings.Contains(said, "a live process at "+m.Addr.String()) || !strings.Contains(said, "this one, at "+other.Addr.String()) {
			t.Errorf("a second %s: exit %d\n%s", m.Name, code, said)
		}
		if s := r.recovers(); node(s, m).Address != m.Addr.String() {
			t.Errorf("%s answers from %s", m.Name, node(s, m).Address)
		}
	}
	if s := r.noSwap(); node(s, r.backup).Role != report.Backup {
		t.Errorf("the backup is %s", node(s, r.backup).Role)
	}
	r.within("refusal", longest, swapLimit)
	r.within("gap", l.gap(), gapLimit)
	r.audit()
}
