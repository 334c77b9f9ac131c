// Package hook tells the operator's command, or a program's callback, of each change
// of role: one at a time, in order, and never on the caller's goroutine.
package hook

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
)

const (
	maxOutput = 2048
	// pipeDelay bounds the wait for a daemon that the hook left holding its output.
	pipeDelay = 100 * time.Millisecond
)

// Stopped is the role that a hook is told of when the node ends.
const Stopped report.Role = "stopped"

// A Runner runs one node's hook. A nil one does nothing.
type Runner struct {
	cfg   *config.Config
	log   zerolog.Logger
	queue *Queue

	failed      atomic.Uint64
	lastFailure atomic.Value // It holds a string, which is empty after a success.
}

// Start returns a runner, or nil if the file names no hook.
func Start(cfg *config.Config, log zerolog.Logger) *Runner {
	if len(cfg.Hooks.RoleChange) == 0 {
		return nil
	}
	r := &Runner{cfg: cfg, log: log}
	previous := report.Starting
	r.queue = NewQueue(func(e report.Event) {
		r.run(e, previous)
		previous = e.Role
	})
	return r
}

// Tell queues a change, as [Queue.Tell] does.
func (r *Runner) Tell(e report.Event) {
	if r != nil {
		r.queue.Tell(e)
	}
}

// Stop tells the hook of a last change, and waits for it. After half a timeout it
// skips the changes that still wait before that one.
func (r *Runner) Stop(e report.Event) {
	if r == nil {
		return
	}
	r.Tell(e)
	r.queue.Close(r.cfg.Hooks.Timeout / 2)
}

// Describe adds how the hook fares to a status.
func (r *Runner) Describe(status *report.Member) {
	if r != nil {
		status.Counters["hook_failures"], status.Counters["hook_skips"] = r.failed.Load(), r.queue.skipped.Load()
		status.HookError, _ = r.lastFailure.Load().(string)
	}
}

func (r *Runner) run(e report.Event, previous report.Role) {
	hooks := r.cfg.Hooks
	ctx, cancel := context.WithTimeout(context.Background(), hooks.Timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, hooks.RoleChange[0], hooks.RoleChange[1:]...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), forService),
		fmt.Sprint("UNDERSTUDY_CLUSTER=", r.cfg.Cluster),
		fmt.Sprint("UNDERSTUDY_NODE=", e.Member),
		fmt.Sprint("UNDERSTUDY_ROLE=", e.Role),
		fmt.Sprint("UNDERSTUDY_PREVIOUS_ROLE=", previous),
		fmt.Sprint("UNDERSTUDY_EPOCH=", e.Epoch),
		fmt.Sprint("UNDERSTUDY_REASON=", e.Reason),
		fmt.Sprint("UNDERSTUDY_TIME=", e.Time.UTC().Format(time.RFC3339Nano)))
	var output head
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, pipeDelay
	// A script's children must end with it, or they could act after the next hook.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }

	level, message, err := zerolog.InfoLevel, "the role-change hook ran", cmd.Run()
	switch {
	case cmd.ProcessState != nil && cmd.ProcessState.Success():
		err = nil
	case ctx.Err() != nil:
		err = fmt.Errorf("it was killed after hooks.timeout (%v)", hooks.Timeout)
	}
	failure := ""
	if err != nil {
		failure = err.Error()
		r.failed.Add(1)
		level, message = zerolog.ErrorLevel, "the role-change hook failed"
	}
	r.lastFailure.Store(failure)
	r.log.WithLevel(level).Err(err).Str("role", string(e.Role)).Bytes("output", output).Msg(message)
}

// forService reports whether a variable is between systemd and the node alone.
func forService(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return name == "NOTIFY_SOCKET" || name == "WATCHDOG_USEC" || name == "WATCHDOG_PID"
}

// A head keeps the start of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), maxOutput-len(*h))]...)
	return len(p), nil
}
