package admin_test

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/keyring"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/inproc"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

func TestMain(m *testing.M) { lan.Main(m) }

func dial(t *testing.T, cfg *config.Config) *admin.Client {
	t.Helper()
	c, err := admin.Dial(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// start returns a cluster whose timeout is too long for a busy machine to cause a swap.
func start(t *testing.T) (*config.Config, *admin.Client) {
	t.Helper()
	t.Parallel()
	cfg := inproc.Config(t)
	cfg.Failover.PrimaryMisses, cfg.Failover.BackupMisses = 40, 40
	inproc.Members(t, cfg)
	c := dial(t, cfg)
	lan.Eventually(t, 20*time.Second, "a primary and a backup", func() bool {
		s, err := c.Status(t.Context())
		return err == nil && s.Primary != nil && (s.Nodes[0].Role == report.Backup || s.Nodes[1].Role == report.Backup)
	})
	return cfg, c
}

func status(t *testing.T, c *admin.Client) (s report.Cluster) {
	t.Helper()
	lan.Eventually(t, 20*time.Second, "the primary answers", func() bool {
		s, _ = c.Status(t.Context())
		return s.Primary != nil
	})
	return s
}

func TestEachSwitchoverSwapsOnce(t *testing.T) {
	const swaps = 12 // Their history makes an answer of several parts.
	_, c := start(t)
	first := status(t, c)
	for range swaps {
		if err := c.Switchover(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if s := status(t, c); *s.Primary != *first.Primary || s.Epoch != first.Epoch+swaps || len(s.History) != len(first.History)+swaps {
		t.Errorf("primary %s, epoch %d, history %+v", *s.Primary, s.Epoch, s.History)
	}
}

func TestConcurrentAsksGetTheirOwnAnswers(t *testing.T) {
	_, c := start(t)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	var wg sync.WaitGroup
	for i := range 30 {
		wg.Go(func() {
			name := []string{"a", "b", "x"}[i%3]
			if reply, err := c.Ask(ctx, name, admin.Request{Op: admin.OpStatus}); err != nil || reply.Status.Name != name {
				t.Errorf("%s: %+v, %v", name, reply.Status, err)
			}
		})
	}
	wg.Wait()
}

func TestErrorsNameTheirCause(t *testing.T) {
	cfg, c := start(t)
	says := func(err error, cause string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	says(c.Promote(t.Context(), "x"), `no node is named "x"`)
	says(c.Promote(t.Context(), map[string]string{"a": "b", "b": "a"}[*status(t, c).Primary]), "use switchover")
	_, err := c.Ask(t.Context(), "x", admin.Request{Op: admin.OpSwitchover})
	says(err, "does not take the command")
	_, err = c.Ask(t.Context(), "a", admin.Request{Op: admin.Op(strings.Repeat("x", 1000))})
	says(err, "the limit is")

	wrongKey := *cfg
	wrongKey.Keys.Control = filepath.Join(t.TempDir(), "control.key")
	if err := keyring.Create(wrongKey.Keys.Control); err != nil {
		t.Fatal(err)
	}
	_, err = dial(t, &wrongKey).Status(t.Context())
	says(err, "another key than keys.control")
}

func TestNoClusterIsNoAnswer(t *testing.T) {
	t.Parallel()
	cfg := inproc.Config(t)
	_, err := dial(t, cfg).Status(t.Context())
	if !errors.Is(err, admin.ErrNoAnswer) || !strings.Contains(err.Error(), cfg.Network.ControlGroup.String()) {
		t.Errorf("got %v", err)
	}
}
