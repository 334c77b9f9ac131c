package hook

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
)

// start runs a script whose $0 is a file, and returns a way to read that.
func start(t *testing.T, timeout time.Duration, script string) (*Runner, func() string) {
	path := filepath.Join(t.TempDir(), "out")
	r := Start(&config.Config{Hooks: config.Hooks{RoleChange: []string{"sh", "-c", script, path}, Timeout: timeout}}, zerolog.Nop())
	return r, func() string {
		text, _ := os.ReadFile(path) // It is empty until the script writes.
		return string(text)
	}
}

func describe(r *Runner) report.Member {
	status := report.Member{Counters: map[string]uint64{}}
	r.Describe(&status)
	return status
}

func TestChangesRunInOrderAndStayText(t *testing.T) {
	t.Setenv("NOTIFY_SOCKET", "for the node alone")
	const reason = `<script>$(exit 1)";` + "`x`"
	r, read := start(t, time.Minute, `[ $UNDERSTUDY_EPOCH != 1 ] || sleep 0.1; echo "$UNDERSTUDY_EPOCH$UNDERSTUDY_REASON$NOTIFY_SOCKET" >>"$0"`)
	r.Tell(report.Event{Epoch: 1})
	r.Tell(report.Event{Epoch: 2, Reason: reason})
	r.Stop(report.Event{Epoch: 3})
	if want := "1\n2" + reason + "\n3\n"; read() != want || describe(r).HookError != "" {
		t.Errorf("got %q, want %q: %+v", read(), want, describe(r))
	}
}

func TestAHookThatHangsIsKilledWithItsChildren(t *testing.T) {
	r, read := start(t, 50*time.Millisecond, `(sleep 1; echo late >>"$0") & wait`)
	r.Stop(report.Event{})
	time.Sleep(1200 * time.Millisecond)
	if status := describe(r); read() != "" || !strings.Contains(status.HookError, "hooks.timeout") || status.Counters["hook_failures"] != 1 {
		t.Errorf("it wrote %q: %+v", read(), status)
	}
}

func TestASlowHookNeverBlocksAndEndsOnTheLastChange(t *testing.T) {
	const changes = 10 * backlog
	r, read := start(t, time.Minute, `until [ -e "$0" ]; do sleep 0.01; done; echo $UNDERSTUDY_EPOCH >>"$0"`)
	for epoch := range uint64(changes) {
		r.Tell(report.Event{Epoch: epoch})
	}
	if err := os.WriteFile(r.cfg.Hooks.RoleChange[3], nil, 0o600); err != nil {
		t.Fatal(err)
	}
	r.Stop(report.Event{Epoch: changes})
	ran, skipped := strings.Count(read(), "\n"), describe(r).Counters["hook_skips"]
	if !strings.HasSuffix(read(), fmt.Sprintf("\n%d\n%d\n", changes-1, changes)) || ran > backlog+2 || ran+int(skipped) != changes+1 {
		t.Errorf("%d ran and %d were skipped: %q", ran, skipped, read())
	}
}
