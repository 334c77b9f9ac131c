package lan

import (
	"strings"
	"testing"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
)

func TestClusterServesAndRestartsAMember(t *testing.T) {
	c := StartCluster(t, ClusterOptions{Arbiters: 2, Settings: map[string]string{"failover.primary_misses": "15"}})
	cfg, err := config.Load(c.Config)
	must(t, err)
	if cfg.Failover.PrimaryMisses != 15 || len(cfg.Arbiters) != 2 {
		t.Errorf("%d misses and %d arbiters, want 15 and 2", cfg.Failover.PrimaryMisses, len(cfg.Arbiters))
	}

	primary, backup := c.Roles()
	primary.Kill()
	publish := c.Command("publish")
	publish.Stdin = strings.NewReader("hello\n")
	if got := c.succeed(c.Desk.StartCmd(publish)); got != "hello\n" {
		t.Errorf("reply %q", got)
	}
	primary.Start()
	if now, _ := c.RolesIn(c.AwaitHealth(report.OK)); now != backup {
		t.Errorf("node %s is primary, want %s", now.Name, backup.Name)
	}
}
