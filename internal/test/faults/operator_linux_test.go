package faults

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/internal/wire"
)

func (r *rig) switchover() {
	r.t.Helper()
	r.swap(func() { r.Run("switchover") }, wire.ReasonSwitchover)
	r.recovers()
}

func TestPlannedHandovers(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	l := r.load(loadOptions{})
	r.switchover()
	r.within("switchover: gap", l.gap(), gapLimit)

	r.swap(func() { r.primary.Signal(syscall.SIGTERM) }, wire.ReasonShutdown)
	if code := r.backup.Wait(patience); code != 0 {
		t.Errorf("SIGTERM: exit %d", code)
	}
	r.within("SIGTERM: gap", l.gap(), gapLimit)
	r.refused("the backup, "+r.backup.Name, "switchover")
	r.backup.Start()
	r.recovers()

	r.swap(func() { r.Run("drain", r.primary.Name) }, wire.ReasonDrained)
	r.within("drain: gap", l.gap(), gapLimit)
	r.reports("node %s is drained", r.backup.Name)
	r.refused("is drained", "switchover")
	r.Run("undrain", r.backup.Name)
	r.recovers()
	r.switchover()

	var reasons []wire.Reason
	table := r.Run("status")
	for _, swap := range r.recovers().History {
		for why := range wire.ReasonSuperseded {
			if swap.Reason == why.String() && strings.Contains(table, swap.Reason) {
				reasons = append(reasons, why)
			}
		}
	}
	if want := []wire.Reason{wire.ReasonVacant, wire.ReasonSwitchover, wire.ReasonShutdown, wire.ReasonDrained, wire.ReasonSwitchover}; !slices.Equal(reasons, want) {
		t.Errorf("the history has %q, want %q\n%s", reasons, want, table)
	}
	r.audit()
}

func TestDrainedNodeDoesNotTakeOver(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	l := r.load(loadOptions{})
	r.Run("drain", r.backup.Name)
	r.reports("node %s is drained", r.backup.Name)
	r.primary.Kill()
	r.staysVacant()
	r.refused("is drained", "promote", r.backup.Name)
	r.swap(func() { r.Run("undrain", r.backup.Name) }, wire.ReasonDied)
	l.flows()
	r.audit()
}

func TestPromoteWithNoArbiter(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	l := r.load(loadOptions{})
	r.Arbiters[0].Kill()
	r.reports("node %s follows no arbiter", r.backup.Name)
	r.refused("is primary and alive", "promote", r.backup.Name)
	r.primary.Kill()
	r.staysVacant()
	r.swap(func() { r.Run("promote", r.backup.Name) }, wire.ReasonPromoted)
	l.flows()
	r.audit()
}

func (r *rig) staysVacant() {
	r.t.Helper()
	r.outwait()
	if s := r.reports("no node is primary"); s.Epoch != r.epoch || s.Health != report.Down {
		r.t.Fatalf("health %q, history %+v", s.Health, s.History)
	}
}

func TestStatusShowsRolesEpochAndQueues(t *testing.T) {
	const confirmed, unconfirmed = 300, 3000
	r := start(t, lan.ClusterOptions{})

	// A terminal that hears no responses leaves its requests confirmed.
	deaf := r.load(loadOptions{host: r.LAN.Host("deaf"), window: confirmed})
	r.ran.hold()
	r.Await("its window fills", func(s report.Cluster) bool { return node(s, r.primary).Sent == confirmed })
	deaf.host.DropGroup(r.cfg.Network.ResponseGroup)
	deaf.host.DropUnicast()
	r.ran.release()
	r.Await("its requests are confirmed", func(s report.Cluster) bool { return node(s, r.primary).Confirmed == confirmed })

	// An upstream that gives no receipts leaves some sent, and the rest pending.
	r.load(loadOptions{window: unconfirmed})
	r.Upstream.Freeze()
	s := r.Await("the queues fill", func(s report.Cluster) bool {
		p, b := node(s, r.primary), node(s, r.backup)
		return p.Pending+p.Sent == unconfirmed && b.Sent == unconfirmed && p.Confirmed == confirmed && b.Confirmed == confirmed
	})
	if p := node(s, r.primary); p.Pending == 0 || p.Sent == 0 {
		t.Errorf("the primary has %d pending and %d sent", p.Pending, p.Sent)
	}

	_, table := r.command("status")
	table = strings.Join(strings.Fields(table), " ")
	_, text := r.command("status", "--json")
	var status struct { // Scripts rely on these names, so they are kept apart from the product's own struct.
		Primary string
		Epoch   int
		Nodes   []struct {
			Name, Role               string
			Pending, Sent, Confirmed int
		}
	}
	r.must(json.Unmarshal([]byte(text), &status))
	rows := []string{fmt.Sprintf("primary %s epoch %d", status.Primary, status.Epoch)}
	for _, n := range status.Nodes {
		rows = append(rows, fmt.Sprint(n.Name, " ", n.Role, " ", n.Pending, n.Sent, n.Confirmed))
	}
	p := node(s, r.primary)
	for _, want := range []string{
		fmt.Sprintf("primary %s epoch %d", r.primary.Name, r.epoch),
		fmt.Sprintf("%s primary %d %d %d", r.primary.Name, p.Pending, p.Sent, confirmed),
		fmt.Sprintf("%s backup 0 %d %d", r.backup.Name, unconfirmed, confirmed),
	} {
		if !strings.Contains(table, want) || !slices.Contains(rows, want) {
			t.Errorf("want %q in both\n%s\n%s", want, table, text)
		}
	}
	r.figure("%s", strings.Join(rows, "; "))
	r.Upstream.Thaw()
	r.LAN.Heal()
	r.audit()
}
