package upstream_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/test/inproc"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/upstream"
)

var strict = flag.Bool("strict", false, "run the long forms")

func TestMain(m *testing.M) { lan.MainWithBinary(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A bench is a real cluster whose upstream has a journal and an output file.
type bench struct {
	*lan.Cluster
	t          *testing.T
	state, out string
	upstream   *lan.Process
	logs       strings.Builder // It has the logs of the upstreams that have ended.
}

func newBench(t *testing.T, state string) *bench {
	b := &bench{Cluster: lan.StartCluster(t, lan.ClusterOptions{}), t: t, state: state, out: filepath.Join(t.TempDir(), "out")}
	b.Upstream.Kill()
	b.start()
	return b
}

func (b *bench) start() {
	b.upstream = b.Upstream.StartCmd(b.Command("upstream", "--state", b.state, "--out", b.out))
}

func (b *bench) stop(signal syscall.Signal) int {
	b.upstream.Signal(signal)
	code := b.upstream.Wait(time.Minute)
	b.logs.WriteString(b.upstream.Stderr())
	if signal == syscall.SIGKILL {
		b.dropHalfLine()
	}
	return code
}

// dropHalfLine is needed because SIGKILL can end a write between two pages. That
// line had no reply, so the audit still requires it to come again.
func (b *bench) dropHalfLine() {
	out, err := os.ReadFile(b.out)
	check(b.t, err)
	check(b.t, os.Truncate(b.out, int64(bytes.LastIndexByte(out, '\n')+1)))
}

func (b *bench) size() int64 {
	info, err := os.Stat(b.out)
	if err != nil {
		return 0
	}
	return info.Size()
}

func (b *bench) awaitProgress() {
	before := b.size()
	lan.Eventually(b.t, time.Minute, "more deliveries", func() bool { return b.size() > before })
	time.Sleep(rand.N(10 * time.Millisecond))
}

// flood publishes numbered lines until the result is called.
func (b *bench) flood() (finish func() (sent int)) {
	cmd := b.Command("publish", "--json", "--window", "512")
	in, err := cmd.StdinPipe()
	check(b.t, err)
	publish := b.Desk.StartCmd(cmd)
	stop, sent := make(chan struct{}), make(chan int)
	go func() {
		for n := 0; ; time.Sleep(time.Millisecond) {
			var lines []byte
			for range 200 {
				n++
				lines = fmt.Appendf(lines, "%d\n", n)
			}
			_, _ = in.Write(lines) // If publish has died, finish says so.
			select {
			case <-stop:
				_ = in.Close()
				sent <- n
				return
			default:
			}
		}
	}()
	return func() int {
		close(stop)
		n := <-sent
		if code := publish.Wait(time.Minute); code != 0 {
			b.t.Fatalf("publish exited with %d: %s", code, publish.Stderr())
		}
		return n
	}
}

// audit checks that lines 1 to sent came in order, and that each repeat was flagged.
func (b *bench) audit(sent int) (repeats, flags int) {
	flagged := map[int]int{}
	for _, m := range regexp.MustCompile(`"seq":(\d+).*redelivered`).FindAllStringSubmatch(b.logs.String(), -1) {
		n, _ := strconv.Atoi(m[1])
		flagged[n]++
		flags++
	}
	out, err := os.ReadFile(b.out)
	check(b.t, err)
	highest := 0
	for line := range strings.Lines(string(out)) {
		n, err := strconv.Atoi(strings.TrimSuffix(line, "\n"))
		switch {
		case err != nil || n > highest+1:
			b.t.Fatalf("line %q follows line %d", line, highest)
		case n > highest:
			highest = n
		case flagged[n] == 0:
			b.t.Fatalf("line %d was repeated without a flag", n)
		default:
			flagged[n]--
			repeats++
		}
	}
	if highest != sent {
		b.t.Fatalf("%d of %d lines were delivered", highest, sent)
	}
	return repeats, flags
}

func (b *bench) restartUnderLoad(times int, signal syscall.Signal, wantCode int) (repeats, flags int) {
	finish := b.flood()
	for range times {
		b.awaitProgress()
		if code := b.stop(signal); code != wantCode {
			b.t.Fatalf("the upstream exited with %d: %s", code, b.upstream.Stderr())
		}
		b.start()
	}
	sent := finish()
	b.stop(syscall.SIGTERM)
	repeats, flags = b.audit(sent)
	b.t.Logf("%d restarts in %d requests: %d flagged, of which %d were repeats", times, sent, flags, repeats)
	return repeats, flags
}

func TestStreamsSurviveCrashesAndRepeatsAreFlagged(t *testing.T) {
	times := 20
	if *strict {
		times = 100
	}
	newBench(t, t.TempDir()).restartUnderLoad(times, syscall.SIGKILL, -1)
}

func TestCleanStopRepeatsNothing(t *testing.T) {
	if repeats, flags := newBench(t, t.TempDir()).restartUnderLoad(10, syscall.SIGTERM, 0); repeats+flags > 0 {
		t.Fatalf("%d repeats and %d flags", repeats, flags)
	}
}

func TestTornTailIsRecoveredAndDamageIsRefused(t *testing.T) {
	b := newBench(t, t.TempDir())
	b.Run("publish", "--resume", "--count", "10", "--json")
	b.stop(syscall.SIGKILL)
	files, err := filepath.Glob(filepath.Join(b.state, "*", "*"))
	check(t, err)
	var segment string
	var data []byte
	for _, name := range files {
		info, err := os.Stat(name)
		check(t, err)
		if info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
		if content, _ := os.ReadFile(name); bytes.Contains(content, []byte("0000000010")) {
			segment, data = name, content
		}
	}

	// This mimics a write of which only a later sector landed.
	const sector = 512
	torn := (len(bytes.TrimRight(data, "\x00"))/sector + 2) * sector
	copy(data[torn:], "the end of a write that was never synced")
	check(t, os.WriteFile(segment, data, 0o600))
	b.start()
	if replies := b.Run("publish", "--resume", "--count", "11", "--size", "128"); !strings.HasSuffix(replies, "011\n") {
		t.Fatalf("after a torn tail, the replies are %q", replies)
	}
	if b.size() != 11*129 {
		t.Fatalf("11 lines left %d bytes", b.size())
	}
	b.stop(syscall.SIGKILL)

	data, err = os.ReadFile(segment)
	check(t, err)
	data[bytes.Index(data, []byte("0000000010"))] ^= 1
	check(t, os.WriteFile(segment, data, 0o600))
	b.start()
	if code := b.upstream.Wait(time.Minute); code == 0 || !strings.Contains(b.upstream.Stderr(), filepath.Base(segment)) {
		t.Fatalf("with a flipped bit the upstream exited with %d: %s", code, b.upstream.Stderr())
	}
}

func TestFullDiskStopsTheUpstreamAndLosesNothing(t *testing.T) {
	lan.Require(t)
	state := t.TempDir()
	check(t, syscall.Mount("tmpfs", state, "tmpfs", 0, "size=300k"))
	t.Cleanup(func() { _ = syscall.Unmount(state, syscall.MNT_DETACH) })
	b := newBench(t, state)
	finish := b.flood()
	if code := b.upstream.Wait(time.Minute); code == 0 || !strings.Contains(b.upstream.Stderr(), "no space left") {
		t.Fatalf("on a full disk the upstream exited with %d: %s", code, b.upstream.Stderr())
	}
	check(t, syscall.Mount("tmpfs", state, "tmpfs", syscall.MS_REMOUNT, "size=200m"))
	b.start()
	b.awaitProgress()
	sent := finish()
	b.stop(syscall.SIGTERM)
	b.audit(sent)
}

func TestResumedPublishDeliversAFileOnce(t *testing.T) {
	b, file := newBench(t, t.TempDir()), filepath.Join(t.TempDir(), "orders")
	var input []byte
	for n := range 200_000 {
		input = fmt.Appendf(input, "order %d\n", n)
	}
	check(t, os.WriteFile(file, input, 0o600))
	const kills = 15
	for range kills {
		run := b.Desk.StartCmd(b.Command("publish", file, "--resume", "--rate", "20000"))
		b.awaitProgress()
		run.Kill()
	}
	if b.size() >= int64(len(input)) {
		t.Fatal("the file was through before the last kill")
	}
	changed := b.file(strings.Replace(string(input), "order 7\n", "other\n", 1))
	other := b.Desk.StartCmd(b.Command("publish", changed, "--resume"))
	if code := other.Wait(time.Minute); code == 0 || !strings.Contains(other.Stderr(), "does not begin with them") {
		t.Errorf("with another file, publish exited with %d: %s", code, other.Stderr())
	}
	b.Run("publish", file, "--resume")
	if again := b.Run("publish", file, "--resume"); again != "" {
		t.Errorf("a run after the last printed %.40q", again)
	}
	if out, _ := os.ReadFile(b.out); !bytes.Equal(out, input) {
		t.Fatalf("%d bytes were delivered, of a file of %d", len(out), len(input))
	}
}

func TestANameKeepsOutcomesAndEventsForItsNextHolder(t *testing.T) {
	cfg := inproc.Config(t)
	inproc.Members(t, cfg)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	ran := make(chan uint64, 8)
	opts := upstream.Options{State: t.TempDir(), Handler: upstream.Async(func(_ context.Context, d *upstream.Delivery, r upstream.Responder) {
		r.Reply(d.Body)
		ran <- d.Seq
	})}
	serve := func() func() {
		return inproc.Go(t, func(ctx context.Context) error { return upstream.Run(ctx, cfg, opts) })
	}
	stop := serve()
	client, err := terminal.Dial(ctx, cfg, terminal.Options{})
	check(t, err)
	defer client.Close()
	first, _, err := client.Resume(ctx, "desk")
	check(t, err)
	_, err = first.SendRequests(ctx, terminal.Request{Body: []byte("one")}, terminal.Request{Body: []byte("two"), Key: "k2"})
	check(t, err)
	<-ran
	<-ran
	stop()

	opts.OnRestore = func(s upstream.Stream) {
		if err := s.Push([]byte("fill for " + s.Name())); err != nil {
			t.Error(err)
		}
	}
	serve()
	second, at, err := client.Resume(ctx, "desk")
	check(t, err)
	if want := (terminal.Progress{Next: 3, Unread: 2, LastKey: "k2"}); at != want {
		t.Fatalf("resumed at %+v, want %+v", at, want)
	}
	if n, err := second.Send(ctx, []byte("three")); err != nil || n != 3 || <-ran != 3 {
		t.Fatalf("the next request is %d: %v", n, err)
	}
	results := make([]terminal.Result, 1)
	for _, want := range []string{"replied 1 one", "replied 2 two", "event 0 fill for desk", "replied 3 three"} {
		_, err := second.Recv(ctx, results)
		if got := fmt.Sprintf("%v %d %s", results[0].Kind, results[0].Seq, results[0].Body); err != nil || got != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	}
	for err = nil; err == nil; {
		_, err = first.Recv(ctx, results)
	}
	if !strings.Contains(err.Error(), "stream lost") {
		t.Fatalf("the old stream ended with %v", err)
	}
}
