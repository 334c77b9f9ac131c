package faults

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/understudy-ha/understudy/internal/test/lan"
)

// A sink collects a process's output. Reading it slowly, or not at all, is what
// makes an upstream slow or a terminal deaf to its replies.
type sink struct {
	held    atomic.Bool
	perLine atomic.Int64 // It holds a time.Duration.

	mu     sync.Mutex
	chunks [][]byte // One growing buffer would stall the reader, and show as a gap.
	lines  int
	last   time.Time
	gap    time.Duration // This is the longest time between two writes.
}

func (s *sink) hold()                    { s.held.Store(true) }
func (s *sink) release()                 { s.slowTo(0) }
func (s *sink) slowTo(per time.Duration) { s.perLine.Store(int64(per)); s.held.Store(false) }

func (s *sink) Write(b []byte) (int, error) {
	for s.held.Load() {
		time.Sleep(time.Millisecond)
	}
	lines := bytes.Count(b, []byte("\n"))
	time.Sleep(time.Duration(int64(lines) * s.perLine.Load()))
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if s.lines > 0 {
		s.gap = max(s.gap, now.Sub(s.last))
	}
	s.chunks, s.lines, s.last = append(s.chunks, bytes.Clone(b)), s.lines+lines, now
	return len(b), nil
}

func (s *sink) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lines
}

func (s *sink) bytes() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Concat(s.chunks...)
}

// takeGap returns the longest gap since the last call.
func (s *sink) takeGap() (gap time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	gap, s.gap = s.gap, 0
	return gap
}

type loadOptions struct {
	host    *lan.Host     // The default is the desk.
	every   time.Duration // Batches are this far apart, or 2 ms by default.
	batch   int           // The default is 10 lines.
	size    int           // A line has so many bytes, or 64 by default.
	lines   int           // By default the lines never end.
	streams int
	window  int
}

// A load is `understudy publish`, fed with lines that name it and their number.
type load struct {
	*lan.Process
	loadOptions
	r       *rig
	prefix  string
	replies sink

	flood    atomic.Bool // The process is fed as fast as it reads.
	stopping atomic.Bool
	fed      atomic.Int64
	done     chan struct{}
}

// load starts a load and waits for its first replies.
func (r *rig) load(o loadOptions) *load {
	r.t.Helper()
	l := r.startLoad(o)
	l.flows()
	return l
}

func (r *rig) startLoad(o loadOptions) *load {
	r.t.Helper()
	o = loadOptions{cmp.Or(o.host, r.Desk), cmp.Or(o.every, 2*time.Millisecond), cmp.Or(o.batch, 10),
		cmp.Or(o.size, 64), cmp.Or(o.lines, math.MaxInt), cmp.Or(o.streams, 1), cmp.Or(o.window, 4096)}
	l := &load{loadOptions: o, r: r, prefix: fmt.Sprintf("load%d ", r.started), done: make(chan struct{})}
	r.loads, r.started = append(r.loads, l), r.started+1
	// Unlike os.Pipe's, this end stays non-blocking in the child. Go's runtime polls
	// a thread that blocks in a read, which in fifty terminals takes a core.
	var ends [2]int
	r.must(unix.Pipe2(ends[:], unix.O_NONBLOCK|unix.O_CLOEXEC))
	stdin, input := os.NewFile(uintptr(ends[0]), "stdin"), os.NewFile(uintptr(ends[1]), "input")
	defer stdin.Close()
	cmd := r.Command("publish", "--streams", strconv.Itoa(o.streams), "--window", strconv.Itoa(o.window))
	cmd.Stdin, cmd.Stdout = stdin, &l.replies
	l.Process = o.host.StartCmd(cmd)
	r.t.Cleanup(l.replies.release)
	go l.feed(input)
	return l
}

func (l *load) feed(input *os.File) {
	defer close(l.done)
	defer input.Close()
	var buf []byte
	for fed := 0; fed < l.lines && !l.stopping.Load(); {
		batch := l.batch
		if l.flood.Load() {
			batch = max(1, 32<<10/l.size)
		} else {
			time.Sleep(l.every)
		}
		batch = min(batch, l.lines-fed)
		buf = l.appendLines(buf[:0], fed, fed+batch)
		fed += batch
		l.fed.Store(int64(fed))
		if _, err := input.Write(buf); err != nil {
			return // It has exited, which its test will notice.
		}
	}
}

func (l *load) appendLines(b []byte, from, to int) []byte {
	for i := from; i < to; i++ {
		start := len(b)
		b = strconv.AppendInt(append(b, l.prefix...), int64(i+1), 10)
		for len(b)-start < l.size {
			b = append(b, byte('a'+(i+len(b)-start)%26))
		}
		b = append(b, '\n')
	}
	return b
}

// reaches waits for so many replies in all.
func (l *load) reaches(replies int) {
	l.r.t.Helper()
	lan.Eventually(l.r.t, patience, fmt.Sprintf("%sgets %d replies", l.prefix, replies), func() bool {
		exited, reached := l.Exited(), l.replies.count() >= replies
		if exited && !reached {
			l.r.t.Fatalf("%sended after %d replies", l.prefix, l.replies.count())
		}
		return reached
	})
}

// flows waits for the reply to a line that has not been fed yet.
func (l *load) flows() {
	l.r.t.Helper()
	l.reaches(int(l.fed.Load()) + 1)
}

// gap waits until the load flows, and returns its longest gap since the last call.
func (l *load) gap() time.Duration {
	l.r.t.Helper()
	l.flows()
	return l.replies.takeGap()
}

// finish ends the input, and checks that every line got itself as its reply.
func (l *load) finish() {
	t := l.r.t
	t.Helper()
	l.stopping.Store(true)
	if code := l.Wait(patience); code != 0 {
		t.Fatalf("%sexited with %d", l.prefix, code)
	}
	<-l.done
	l.r.sameLines(l.prefix+"replies", l.replies.bytes(), l.input())
}

func (l *load) input() []byte { return l.appendLines(nil, 0, int(l.fed.Load())) }

// audit finishes the loads, and checks that the upstream ran each of their lines
// once, in order, and nothing else.
func (r *rig) audit() {
	r.t.Helper()
	total := 0
	for _, l := range r.loads {
		l.stopping.Store(true)
	}
	for _, l := range r.loads {
		l.finish()
		total += int(l.fed.Load())
	}
	lan.Eventually(r.t, patience, "the upstream's output is read", func() bool { return r.ran.count() >= total })
	ran := map[string][]byte{}
	for line := range bytes.Lines(r.ran.bytes()) {
		prefix := string(line[:bytes.IndexByte(line, ' ')+1])
		ran[prefix] = append(ran[prefix], line...)
	}
	for _, l := range r.loads {
		got, want := ran[l.prefix], l.input()
		if l.streams > 1 { // Order holds only within a stream.
			got, want = sortLines(got), sortLines(want)
		}
		r.sameLines(l.prefix+"at the upstream", got, want)
	}
	if total == 0 || r.ran.count() != total {
		r.t.Fatalf("the upstream ran %d requests; %d were sent", r.ran.count(), total)
	}
	r.figure("%d requests once and in order", total)
}

func sortLines(text []byte) []byte {
	return slices.Concat(slices.SortedFunc(bytes.Lines(text), bytes.Compare)...)
}

func (r *rig) sameLines(what string, got, want []byte) {
	r.t.Helper()
	if bytes.Equal(got, want) {
		return
	}
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	at = bytes.LastIndexByte(got[:at], '\n') + 1
	r.t.Fatalf("%s: line %d on is %.80q, want %.80q", what, 1+bytes.Count(got[:at], []byte("\n")), got[at:], want[at:])
}
