package lan

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A Process runs on a host. It is killed when the test ends or the test's
// process dies, and a failed test logs the end of its standard error.
type Process struct {
	t              T
	name           string
	cmd            *exec.Cmd
	stdout, stderr capture
	done           chan struct{}
}

// Start runs a program on the host.
func (h *Host) Start(program string, args ...string) *Process {
	h.lan.t.Helper()
	return h.StartCmd(exec.Command(program, args...))
}

// StartCmd runs cmd on the host, capturing the outputs that cmd leaves nil.
func (h *Host) StartCmd(cmd *exec.Cmd) *Process {
	t := h.lan.t
	t.Helper()
	p := &Process{t: t, name: h.Name + ": " + cmd.String(), cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL, Setpgid: true}
	cmd.WaitDelay = time.Second // A grandchild may hold the pipes open.
	must(t, h.ns.onThread(cmd.Start))
	go func() {
		_ = cmd.Wait() // Wait reports the exit code.
		close(p.done)
	}()
	t.Cleanup(func() {
		p.Kill()
		if log := p.Stderr(); t.Failed() && log != "" {
			const tail = 4096
			t.Logf("%s\n%s", p.name, log[max(0, len(log)-tail):])
		}
	})
	return p
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// PeakMemory returns the most bytes that the running process has had resident.
func (p *Process) PeakMemory() int {
	p.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid()))
	must(p.t, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	_, err = fmt.Sscan(peak, &kibibytes)
	must(p.t, err)
	return kibibytes << 10
}

// Signal sends sig, unless the process has ended.
func (p *Process) Signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

// Freeze stops the process, with its sockets open, until [Process.Thaw].
func (p *Process) Freeze() { p.Signal(unix.SIGSTOP) }

// Thaw lets a frozen process go on.
func (p *Process) Thaw() { p.Signal(unix.SIGCONT) }

// Kill is kill -9 for the process and its children. It returns once the process is gone.
func (p *Process) Kill() {
	if !p.Exited() {
		_ = unix.Kill(-p.Pid(), unix.SIGKILL)
	}
	<-p.done
}

// Done is closed once the process has ended and all its output is captured.
func (p *Process) Done() <-chan struct{} { return p.done }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait returns the exit code, or -1 if a signal ended the process. It fails
// the test if the process outlasts the timeout.
func (p *Process) Wait(timeout time.Duration) int {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(timeout):
		p.t.Fatalf("%s: still running after %v", p.name, timeout)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns the standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Await waits until either output contains text, and fails the test if the
// process ends or the timeout passes first.
func (p *Process) Await(text string, timeout time.Duration) {
	p.t.Helper()
	Eventually(p.t, timeout, p.name+" prints "+text, func() bool {
		exited := p.Exited()
		found := strings.Contains(p.Stdout(), text) || strings.Contains(p.Stderr(), text)
		if exited && !found {
			p.t.Fatalf("%s: %v before it printed %q", p.name, p.cmd.ProcessState, text)
		}
		return found
	})
}

// Eventually polls until ok, and fails the test if the timeout passes first.
func Eventually(t T, timeout time.Duration, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(timeout); !ok(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("not within %v: %s", timeout, what)
		}
	}
}

// A capture is a buffer that can be read while a process writes to it.
type capture struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (c *capture) Write(b []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.buf.Write(b)
}

func (c *capture) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.buf.String()
}
