package publish

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/understudy-ha/understudy/terminal"
)

// A fakeStream answers by the body: "no" is rejected, "?" unknown, "slow" takes
// a second, "never" is never answered, "lost" loses the stream, and the rest is echoed.
type fakeStream struct {
	requests chan string
	most     int // It never held more than this at once.
}

func (f *fakeStream) Send(_ context.Context, bodies ...[]byte) (uint64, error) {
	for _, b := range bodies {
		f.requests <- string(b)
	}
	f.most = max(f.most, len(f.requests))
	return 0, nil
}

func (f *fakeStream) Recv(ctx context.Context, results []terminal.Result) (n int, err error) {
	for ; n == 0 || n < len(results) && len(f.requests) > 0; n++ {
		var body string
		select {
		case body = <-f.requests:
		case <-ctx.Done():
			if n > 0 { // As in a real stream, an error loses nothing.
				return n, nil
			}
			return 0, ctx.Err()
		}
		results[n] = terminal.Result{Kind: terminal.Replied, Body: []byte(body)}
		switch body {
		case "no":
			results[n].Kind = terminal.Rejected
		case "?":
			results[n].Kind = terminal.Unknown
		case "two lines":
			results[n].Body = []byte("two\nlines")
		case "slow":
			time.Sleep(time.Second)
		case "never":
			<-ctx.Done()
			return 0, ctx.Err()
		case "lost":
			return 0, terminal.ErrStreamLost
		}
	}
	return n, nil
}

func fakeRun(t *testing.T, source Source, o Options) (Summary, []*fakeStream, error) {
	fakes := make([]*fakeStream, max(o.Streams, 1))
	streams := make([]stream, len(fakes))
	for i := range fakes {
		fakes[i] = &fakeStream{requests: make(chan string, terminal.MaxWindow)}
		streams[i] = fakes[i]
	}
	o.Terminal.Window = max(o.Terminal.Window, 1)
	s, err := newRun(streams, source, o).complete(t.Context(), func() error { return errors.New("no primary") })
	return s, fakes, err
}

func text(s string) Source { return Lines(strings.NewReader(s), 0) }

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func TestRepliesPrintInOrderWithinTheWindow(t *testing.T) {
	const count = 5000
	var want strings.Builder
	for i := range count {
		fmt.Fprintf(&want, "%06d\n", i+1)
	}
	for _, streams := range []int{1, 2, 70} {
		for _, window := range []int{1, 7, 4096} {
			var got strings.Builder
			s, fakes, err := fakeRun(t, Numbers(count, 6), Options{Streams: streams, Terminal: terminal.Options{Window: window}, Replies: &got})
			if err != nil || s.Sent != count || s.Replied != count || got.String() != want.String() {
				t.Errorf("%d streams, window %d: %+v, %v; output right: %v", streams, window, s, err, got.String() == want.String())
			}
			for _, f := range fakes {
				if f.most > window {
					t.Errorf("%d in flight with a window of %d", f.most, window)
				}
			}
		}
	}
}

func TestOutputStaysAligned(t *testing.T) {
	var replies, notes strings.Builder
	s, _, err := fakeRun(t, text("a\nno\ntwo lines\n?\nb\n"), Options{Replies: &replies, Notes: &notes})
	wantError(t, err, "1 rejected", "1 unknown")
	if replies.String() != "a\n\ntwo\\nlines\n\nb\n" || notes.String() != "line 2: rejected: \"no\"\nline 4: unknown: \"?\"\n" || s.Replied != 3 {
		t.Errorf("replies %q, notes %q, %+v", &replies, &notes, s)
	}
}

func TestFormsOfInput(t *testing.T) {
	full := strings.Repeat("x", terminal.MaxBody)
	for i, c := range []struct{ in, out, err string }{
		{in: "", out: ""},
		{in: "a\n\nb", out: "a\n\nb\n"},
		{in: "a\r\n\r\nb\r\n", out: "a\n\nb\n"},
		{in: "\uFEFFa\nb\n", out: "a\nb\n"},
		{in: "\xff\xfea\x00\r\x00\n\x00\xe9\x00", out: "a\né\n"},
		{in: "\xff\x00a\rb\n\xe9\n", out: "\xff\x00a\rb\n\xe9\n"},
		{in: "a\x00\n\x00b\x00\n\x00", err: "UTF-16 with no byte order mark"},
		{in: "\x00a\x00\n\x00b", err: "UTF-16 with no byte order mark"},
		{in: "\uFEFFa\x00\n\x00", out: "a\x00\n\x00\n"},
		{in: "a\rb\r", err: "CR alone"},
		{in: "a\n" + full + "\r\n" + full, out: "a\n" + full + "\n" + full + "\n"},
		{in: "a\n" + full + "x\nb\n", out: "a\n", err: "line 2 is longer"},
		{in: "a\nb\n" + full + full, out: "a\nb\n", err: "line 3 is longer"},
	} {
		var got strings.Builder
		_, _, err := fakeRun(t, text(c.in), Options{Replies: &got, Terminal: terminal.Options{Window: 100}})
		if got.String() != c.out || (err == nil) != (c.err == "") || err != nil && !strings.Contains(err.Error(), c.err) {
			t.Errorf("case %d: got %.40q, %v; want %.40q, %q", i, &got, err, c.out, c.err)
		}
	}
}

func TestHalfReadLineIsNotSent(t *testing.T) {
	s, _, err := fakeRun(t, Lines(io.MultiReader(strings.NewReader("pay 1\npay 10"), iotest.ErrReader(io.ErrUnexpectedEOF)), 0), Options{})
	if !errors.Is(err, io.ErrUnexpectedEOF) || s.Sent != 1 {
		t.Errorf("%+v, %v", s, err)
	}
}

// Neither slow input nor a slow reader is a gap in the service, or a timeout.
func TestConversationOnPipes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, say := io.Pipe()
		hear, out := io.Pipe()
		go func() {
			defer say.Close()
			for replies := bufio.NewReader(hear); time.Now().Minute() < 3; time.Sleep(time.Minute) {
				fmt.Fprintln(say, "a")
				time.Sleep(10 * time.Second)
				if got, err := replies.ReadString('\n'); got != "a\n" {
					t.Errorf("heard %q, %v", got, err)
				}
			}
		}()
		s, _, err := fakeRun(t, Lines(in, 0), Options{Replies: out, Timeout: time.Second, Terminal: terminal.Options{Window: 100}})
		if err != nil || s.Replied != 3 || s.MaxGap != 0 {
			t.Errorf("%+v, %v", s, err)
		}
	})
}

func TestGapAndLatency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _, err := fakeRun(t, text("a\nslow\nb\nslow\nc\n"), Options{})
		if err != nil || s.MaxGap != 1000 || s.P50 != 0 || s.P99/1000 != 1000 || s.PerSecond != 3 {
			t.Errorf("%+v, %v", s, err)
		}
	})
}

func TestRateCountsFromWhenDue(t *testing.T) {
	// All 100 are due within 0.1 s, and the first holds the rest up for 1 s.
	synctest.Test(t, func(t *testing.T) {
		s, _, err := fakeRun(t, text("slow\n"+strings.Repeat("a\n", 99)), Options{Rate: 1000})
		if err != nil || s.P50/1000 != 950 {
			t.Errorf("%+v, %v", s, err)
		}
	})
	start := time.Now()
	if _, _, err := fakeRun(t, Numbers(101, 1), Options{Rate: 1000, Terminal: terminal.Options{Window: 100}}); err != nil || time.Since(start) < 100*time.Millisecond {
		t.Errorf("took %v, %v", time.Since(start), err)
	}
}

func TestRunCutShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _, err := fakeRun(t, text("a\nnever\nb\n"), Options{Timeout: 5 * time.Second})
		wantError(t, err, "gave up after 5s", "no primary", "1 unknown")
		if s.Sent != 2 || s.Replied != 1 || s.Unknown != 1 || s.MaxGap < 5000 {
			t.Errorf("%+v", s)
		}
		s, _, err = fakeRun(t, text("a\nlost\nb\n"), Options{})
		if !errors.Is(err, terminal.ErrStreamLost) || s.Sent != 2 || s.Unknown != 1 {
			t.Errorf("%+v, %v", s, err)
		}
	})
}

func TestSourcesDoNotAllocate(t *testing.T) {
	bodies := make([][]byte, 16)
	for _, source := range []Source{Numbers(1e6, 128), text(strings.Repeat("body\r\n", 1e4))} {
		if allocs := testing.AllocsPerRun(100, func() {
			if n, err := source.next(bodies); n != len(bodies) {
				t.Fatalf("got %d bodies, %v", n, err)
			}
		}); allocs > 0 {
			t.Errorf("%T: %v allocations a batch", source, allocs)
		}
	}
}
