package lan

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// A namespace is a network namespace and the thread that keeps it alive. That
// thread forks every process in it, so the kernel kills them when it ends.
type namespace struct {
	t    T
	tid  int
	work chan func()
}

func newNamespace(t T) *namespace {
	t.Helper()
	n := &namespace{t: t, work: make(chan func())}
	ready := make(chan error)
	go n.serve(ready)
	must(t, <-ready)
	t.Cleanup(func() { close(n.work) })
	n.switchOff("ipv6/conf/default/disable_ipv6", "1")
	return n
}

func (n *namespace) serve(ready chan<- error) {
	runtime.LockOSThread()
	if unix.Gettid() == os.Getpid() {
		// The main thread cannot end, and /proc/self/net follows it. Hold it
		// while another thread takes the job.
		other := make(chan error)
		go n.serve(other)
		err := <-other
		runtime.UnlockOSThread()
		ready <- err
		return
	}
	n.tid = unix.Gettid()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		ready <- fmt.Errorf("new network namespace: %w", err)
		return
	}
	ready <- nil
	for f := range n.work {
		f()
	}
}

// onThread runs f, which must not block, on the namespace's own thread.
func (n *namespace) onThread(f func() error) error {
	done := make(chan error)
	n.work <- func() { done <- f() }
	return <-done
}

// switchOff disables a kernel feature in this namespace alone. A kernel built
// without the feature has no such file.
func (n *namespace) switchOff(sysctl, value string) {
	n.t.Helper()
	err := n.onThread(func() error { return os.WriteFile("/proc/sys/net/"+sysctl, []byte(value), 0) })
	if !errors.Is(err, fs.ErrNotExist) {
		must(n.t, err)
	}
}

func (n *namespace) ip(lines ...string) {
	n.t.Helper()
	n.script(lines, "ip", "-batch", "-")
}

func (n *namespace) nft(lines ...string) (output string) {
	n.t.Helper()
	return n.script(lines, "nft", "-f", "-")
}

func (n *namespace) script(lines []string, program string, args ...string) (output string) {
	n.t.Helper()
	var out strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(strings.Join(lines, "\n")+"\n"), &out, &out
	must(n.t, n.onThread(cmd.Start))
	if err := cmd.Wait(); err != nil {
		n.t.Fatalf("%s %q: %v\n%s", program, lines, err, &out)
	}
	return out.String()
}

// Do calls f with the calling goroutine on the host. Sockets that f opens stay
// there for good; goroutines that it starts do not.
func (h *Host) Do(f func()) {
	t := h.ns.t
	t.Helper()
	runtime.LockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	must(t, err)
	defer func() { _ = home.Close() }()
	away, err := os.Open(fmt.Sprintf("/proc/self/task/%d/ns/net", h.ns.tid))
	must(t, err)
	defer func() { _ = away.Close() }()

	must(t, unix.Setns(int(away.Fd()), unix.CLONE_NEWNET))
	defer func() {
		must(t, unix.Setns(int(home.Fd()), unix.CLONE_NEWNET))
		runtime.UnlockOSThread()
	}()
	f()
}

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("lan: %v", err)
	}
}
