// Package systemd_test checks the units with systemd's own tools.
package systemd_test

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/cli/setup"
	"github.com/understudy-ha/understudy/internal/keyring"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

func TestMain(m *testing.M) { lan.MainWithBinary(m) }

func TestUnitsVerifyAndAreSandboxed(t *testing.T) {
	lan.Require(t, "systemd-analyze")
	for _, name := range []string{"understudy-node@", "understudy-arbiter@", "understudy-proxy@", "understudy-upstream@"} {
		text, err := os.ReadFile(name + ".service")
		must(t, err)
		// verify wants each program to exist, and ours is not installed.
		unit := filepath.Join(t.TempDir(), name+"a.service")
		must(t, os.WriteFile(unit, []byte(strings.NewReplacer("/usr/bin/understudy", "/bin/true", "/usr/local/bin/%i", "/bin/true").Replace(string(text))), 0o644))
		// A setting that systemd does not understand is only a warning, which names the unit.
		out, err := exec.Command("systemd-analyze", "verify", "--recursive-errors=no", unit).CombinedOutput()
		if err != nil || strings.Contains(string(out), name) {
			t.Errorf("verify %s: %v\n%s", name, err, out)
		}
		// The threshold is in tenths.
		out, err = exec.Command("systemd-analyze", "security", "--offline=true", "--threshold=25", unit).CombinedOutput()
		if err != nil {
			t.Errorf("%s is rated above 2.5: %v\n%s", name, err, out)
		}
	}
}

// The test plays systemd's part, from the unit's own lines, in scratch directories.
func TestReloadReachesTheNodesKeys(t *testing.T) {
	group, err := user.LookupGroupId(strconv.Itoa(os.Getgid()))
	must(t, err)
	etc, credentials := t.TempDir(), t.TempDir()
	file, err := setup.Write(etc, setup.Options{Network: "lo", Upstream: "127.0.0.1:7400"})
	must(t, err)
	text, err := os.ReadFile("understudy-node@.service")
	must(t, err)
	unit := strings.NewReplacer("/etc/understudy", etc, "%t/%N", t.TempDir()+"/unit", "%i", "a",
		"/usr/bin/understudy", lan.Binary(t), "copy-credentials understudy", "copy-credentials "+group.Name).Replace(string(text))
	each := func(prefix string, do func(value string)) {
		for line := range strings.Lines(unit) {
			if value, ok := strings.CutPrefix(strings.TrimSpace(line), prefix); ok {
				do(value)
			}
		}
	}
	t.Setenv("CREDENTIALS_DIRECTORY", credentials)
	t.Setenv("MAINPID", strconv.Itoa(os.Getpid()))
	each("Environment=", func(v string) {
		name, value, _ := strings.Cut(v, "=")
		t.Setenv(name, value)
	})
	each("LoadCredential=", func(v string) {
		name, from, _ := strings.Cut(v, ":")
		must(t, exec.Command("cp", from, filepath.Join(credentials, name)).Run())
	})
	cfg, err := config.Load(file)
	must(t, err)
	wantAccepted := func(when string, want int) {
		for _, path := range []string{cfg.Keys.Data, cfg.Keys.Control} {
			if ring, err := keyring.Load("keys", path); err != nil || len(ring.Accept) != want {
				t.Errorf("%s, %s has %d other keys (%v), want %d", when, path, len(ring.Accept), err, want)
			}
		}
	}

	_, err = keyring.Rotate(keyring.Add, etc+"/data.key", etc+"/control.key")
	must(t, err)
	wantAccepted("before the reload", 0)
	reload := func() (failures string) {
		each("ExecReload=", func(v string) {
			words := strings.Fields(os.ExpandEnv(strings.TrimPrefix(v, "+")))
			if words[0] == "/bin/kill" {
				return
			}
			if out, err := exec.Command(words[0], words[1:]...).CombinedOutput(); err != nil {
				failures += fmt.Sprintf("%v: %s", err, out)
			}
		})
		return failures
	}
	if failures := reload(); failures != "" {
		t.Fatal(failures)
	}
	wantAccepted("after the reload", 1)

	must(t, os.WriteFile(etc+"/data.key", []byte("half a"), 0o600))
	if failures := reload(); !strings.Contains(failures, "is damaged") {
		t.Errorf("a reload with a damaged key gave %q", failures)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
