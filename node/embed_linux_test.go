package node_test

import (
	"context"
	"os/signal"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/understudy-ha/understudy/arbiter"
	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/test/inproc"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/internal/test/notifytest"
	"github.com/understudy-ha/understudy/node"
)

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(time.Minute):
		t.Fatalf("no %T came", value)
	}
	return value
}

// steady returns a pair whose roles a busy machine does not swap.
func steady(t *testing.T) *config.Config {
	cfg := inproc.Config(t)
	cfg.Failover.PrimaryMisses, cfg.Failover.BackupMisses, cfg.Failover.GrantValidity = 100, 100, time.Second
	return cfg
}

// healthy returns the members that a registry has as healthy.
func healthy(t *testing.T, registry prometheus.Gatherer) (members []string) {
	t.Helper()
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			for _, label := range metric.GetLabel() {
				if family.GetName() == "understudy_healthy" && label.GetName() == "member" && metric.GetGauge().GetValue() == 1 {
					members = append(members, label.GetValue())
				}
			}
		}
	}
	return members
}

func TestAnEmbedderLearnsOfReadinessRolesAndMetrics(t *testing.T) {
	cfg, registry := steady(t), prometheus.NewPedanticRegistry()
	ready, swaps := make(chan string, 10), make(chan arbiter.Swap, 10)
	run := func(name string) (roles chan node.RoleChange, stop func()) {
		roles = make(chan node.RoleChange, 10)
		stop = inproc.Go(t, func(ctx context.Context) error {
			return node.Run(ctx, cfg, node.Options{Name: name, Metrics: registry,
				Ready: func() { ready <- name }, OnRole: func(c node.RoleChange) { roles <- c }})
		})
		if got := receive(t, ready); got != name {
			t.Fatalf("%s was ready in place of %s", got, name)
		}
		return roles, stop
	}
	expect := func(roles chan node.RoleChange, role node.Role, epoch uint64) {
		t.Helper()
		if c := receive(t, roles); c.Role != role || c.Epoch != epoch || c.Reason == "" || c.Time.IsZero() {
			t.Fatalf("got %+v, want %s in epoch %d", c, role, epoch)
		}
	}
	expectSwap := func(primary string, epoch uint64) {
		t.Helper()
		if s := receive(t, swaps); s.Primary != primary || s.Epoch != epoch {
			t.Fatalf("got %+v, want %s in epoch %d", s, primary, epoch)
		}
	}
	expectHealthy := func(members ...string) {
		t.Helper()
		lan.Eventually(t, time.Minute, "the metrics show who runs", func() bool { return slices.Equal(healthy(t, registry), members) })
	}

	inproc.Go(t, func(ctx context.Context) error {
		return arbiter.Run(ctx, cfg, arbiter.Options{Name: "x", Metrics: registry,
			Ready: func() { ready <- "x" }, OnSwap: func(s arbiter.Swap) { swaps <- s }})
	})
	receive(t, ready)
	a, stopA := run("a")
	expect(a, node.Backup, 0)
	expect(a, node.Primary, 1)
	expectSwap("a", 1)
	b, _ := run("b")
	expect(b, node.Backup, 0)
	expectHealthy("a", "b", "x")

	operator := must(admin.Dial(cfg))
	defer operator.Close()
	lan.Eventually(t, time.Minute, "b can take over", func() bool { return operator.Switchover(t.Context()) == nil })
	expect(a, node.Backup, 1)
	expect(b, node.Primary, 2)
	expectSwap("b", 2)

	stopA()
	if len(a) != 1 {
		t.Fatalf("Run returned with %d more changes told, want only the stop", len(a))
	}
	expect(a, node.Stopped, 2)
	expectHealthy("b", "x")
	run("a")
	expectHealthy("a", "b", "x")
}

func TestASlowOnRoleDoesNotHoldUpTheNode(t *testing.T) {
	cfg, swaps, release := inproc.Config(t), make(chan arbiter.Swap, 100), make(chan struct{})
	defer close(release)
	inproc.Go(t, func(ctx context.Context) error {
		return node.Run(ctx, cfg, node.Options{Name: "a", OnRole: func(node.RoleChange) { <-release }})
	})
	inproc.Go(t, func(ctx context.Context) error {
		return arbiter.Run(ctx, cfg, arbiter.Options{Name: "x", OnSwap: func(s arbiter.Swap) { swaps <- s }})
	})
	if s := receive(t, swaps); s.Primary != "a" {
		t.Errorf("got %+v", s)
	}
}

func TestRunLeavesSystemdAndSignalsToItsHost(t *testing.T) {
	cfg, systemd := inproc.Config(t), notifytest.Listen(t)
	t.Setenv("NOTIFY_SOCKET", systemd.Path)
	t.Setenv("WATCHDOG_USEC", "4000")
	signal.Ignore(syscall.SIGHUP)
	defer signal.Reset(syscall.SIGHUP)

	stops := inproc.Members(t, cfg)
	operator := must(admin.Dial(cfg))
	defer operator.Close()
	lan.Eventually(t, time.Minute, "there is a primary", func() bool {
		status, err := operator.Status(t.Context())
		return err == nil && status.Primary != nil
	})
	if !signal.Ignored(syscall.SIGHUP) {
		t.Error("a member took the host's SIGHUP")
	}
	for _, stop := range stops {
		stop()
	}
	if heard := systemd.Drain(); len(heard) > 0 {
		t.Errorf("systemd was told %q", slices.Compact(heard))
	}
}
