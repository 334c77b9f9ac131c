package connector

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	charge  = "\x00http1 POST /charges\n\n450"
	capture = "\x00http1 POST /capture\n\n"
	lookup  = "\x00http1 GET /charges/1\n\n"
)

// eachProtocol runs a test over HTTP/1 and HTTP/2. Its servers do not deduplicate.
func eachProtocol(t *testing.T, test func(t *testing.T, start func(...http.HandlerFunc) *bench)) {
	for name, http2 := range map[string]bool{"HTTP1": false, "HTTP2": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, func(handlers ...http.HandlerFunc) *bench {
				b := newBench(t, handlers...)
				b.cfg.Connector.Deduplicates, b.EnableHTTP2 = false, http2
				b.startTLS()
				return b
			})
		})
	}
}

func callOf(body string) Call { return Call{Key: "sale-1", Request: wire.Request{Body: []byte(body)}} }

// check compares results. The body must only start with the one that is wanted.
func check(t *testing.T, got, want Result) {
	t.Helper()
	if got.Kind != want.Kind || got.NeverLeft != want.NeverLeft || got.KeyFree != want.KeyFree || !strings.HasPrefix(string(got.Body), string(want.Body)) {
		t.Errorf("got kind %d, %.200q, never left %v, key free %v; want %d, %q, %v, %v",
			got.Kind, got.Body, got.NeverLeft, got.KeyFree, want.Kind, want.Body, want.NeverLeft, want.KeyFree)
	}
}

func (b *bench) saw(attempts int) {
	b.t.Helper()
	if got := b.attempts(); len(got) != attempts {
		b.t.Errorf("the server saw %.80q; want %d attempts", got, attempts)
	}
}

func abort(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func TestAPostThatMayHaveArrivedIsSentOnce(t *testing.T) {
	eachProtocol(t, func(t *testing.T, start func(...http.HandlerFunc) *bench) {
		for _, c := range []struct {
			handler http.HandlerFunc
			want    Result
		}{
			{answer(409, "paid"), Result{Body: []byte("\x00http1 409\n\npaid")}},
			{answer(500, ""), Result{Body: []byte("\x00http1 500\n")}},
			{answer(429, "", "Retry-After", "7"), Result{Body: []byte("\x00http1 429\nRetry-After: 7\n"), KeyFree: true}},
			{abort, Result{Kind: wire.Unknown}},
			{answer(200, "cut off", "Content-Length", "100"), Result{Kind: wire.Unknown}},
		} {
			for _, body := range []string{charge, capture} {
				b := start(answer(200, ""), c.handler, answer(200, ""))
				connector := b.open()
				connector.Run(t.Context(), callOf(lookup)) // net/http replays only on a connection that it has used.
				check(t, connector.Run(t.Context(), callOf(body)), c.want)
				b.saw(2)
			}
		}
	})
}

func TestACallThatCannotBeRepeatedOutlastsTheTimeout(t *testing.T) {
	t.Parallel()
	b := newBench(t, func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(600 * time.Millisecond)
		answer(201, "")(w, r)
	})
	b.cfg.Connector.Deduplicates, b.cfg.Connector.Timeout = false, 300*time.Millisecond
	b.run(charge, wire.Replied, "\x00http1 201")
	b.saw(1)
}

func TestARedeliveryIsSentOnlyIfHarmless(t *testing.T) {
	b := newBench(t, answer(200, ""))
	b.cfg.Connector.Deduplicates, b.cfg.Connector.RequestHeaders = false, []string{"X-Http-Method-Override"}
	redeliver := func(body string, want Result) {
		t.Helper()
		call := callOf(body)
		call.Request.Redelivered = true
		check(t, b.open().Run(t.Context(), call), want)
	}
	for _, body := range []string{charge, "plain", "\x00http1 PATCH /\n\n", "\x00http1 PUT /\nX-HTTP-Method-Override: POST\n\n"} {
		redeliver(body, Result{Kind: wire.Unknown, NeverLeft: true})
	}
	b.saw(0)
	redeliver(lookup, Result{})
	redeliver("\x00http1 PUT /\n\n", Result{})
	b.cfg.Connector.Deduplicates = true
	redeliver(charge, Result{})
	b.saw(3)
}

// giveUpAfter returns a call that is repeated n times, with no pause.
func giveUpAfter(n int, body string) Call {
	call := callOf(body)
	call.BeforeRetry = func(context.Context, time.Duration) error {
		n--
		if n < 0 {
			return errors.New("enough")
		}
		return nil
	}
	return call
}

func TestWhatACallerGetsWhenRetriesEnd(t *testing.T) {
	for _, c := range []struct {
		second   http.HandlerFunc
		attempts int
		want     Result
	}{
		{answer(502, "last"), 3, Result{Body: []byte("\x00http1 502\n\nlast"), KeyFree: true}},
		{answer(500, "", "Idempotent-Replayed", "true"), 2, Result{Body: []byte("\x00http1 500\n")}},
		{answer(501, "not chosen"), 2, Result{Body: []byte("\x00http1 501\n")}},
		{abort, 3, Result{Kind: wire.Unknown, KeyFree: true}}, // The first response says nothing of the later attempts.
	} {
		b := newBench(t, answer(503, "first"), c.second)
		check(t, b.open().Run(t.Context(), giveUpAfter(2, charge)), c.want)
		b.saw(c.attempts)
	}
}

func TestWhatNeverLeftIsRetried(t *testing.T) {
	b := newBench(t, answer(201, ""))
	var up atomic.Bool
	b.cfg.Connector.Deduplicates = false
	b.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		if !up.Load() {
			return nil, errors.New("down")
		}
		return nil, nil
	}}
	b.startTLS()
	c := b.open()
	check(t, c.Run(t.Context(), giveUpAfter(2, charge)), Result{Kind: wire.Unknown, Body: []byte("given up after attempt 3"), NeverLeft: true, KeyFree: true})
	call := callOf(charge)
	call.BeforeRetry = func(context.Context, time.Duration) error {
		up.Store(true)
		return nil
	}
	check(t, c.Run(t.Context(), call), Result{Body: []byte("\x00http1 201")})
	b.saw(1)
}

func TestAKeptConnectionThatTheServerClosedLosesNothing(t *testing.T) {
	eachProtocol(t, func(t *testing.T, start func(...http.HandlerFunc) *bench) {
		b := start(answer(201, ""))
		c := b.open()
		for range 20 {
			check(t, c.Run(t.Context(), callOf(charge)), Result{Body: []byte("\x00http1 201")})
			b.CloseClientConnections()
		}
		b.saw(20)
	})
}

func TestConnectionsAreReusedAndClosed(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		b := newBench(t, answer(201, ""))
		var opened atomic.Int32
		closed := make(chan struct{}, 200)
		b.Config.ConnState = func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				opened.Add(1)
			}
			if state == http.StateClosed {
				closed <- struct{}{}
			}
		}
		b.EnableHTTP2, b.cfg.Connector.Connections = http2, 3
		b.startTLS()
		c := b.open()
		var calls sync.WaitGroup
		for range 200 {
			calls.Go(func() { check(t, c.Run(t.Context(), callOf(charge)), Result{}) })
		}
		calls.Wait()
		// HTTP/1 also drops a connection if a busy machine is slow to report its write.
		if n := opened.Load(); n > 10 {
			t.Errorf("HTTP/2 %v: %d connections", http2, n)
		}
		c.Close()
		for range opened.Load() {
			<-closed
		}
	}
}

func TestAnIdleConnectionIsClosedBeforeTheServerWould(t *testing.T) {
	t.Parallel()
	b, closed := newBench(t, answer(201, "")), make(chan struct{}, 1)
	b.cfg.Connector.Deduplicates = false
	b.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			closed <- struct{}{}
		}
	}
	b.run(charge, wire.Replied, "")
	select {
	case <-closed:
	case <-time.After(idleLife / 2):
		t.Error("the connection is still open")
	}
}

// turnAway is an HTTP/2 server that meets each request with a frame of the test's choice.
func turnAway(t *testing.T, frame func(f *http2.Framer, stream uint32) error) (*bench, *atomic.Int32) {
	b, requests := newBench(t), new(atomic.Int32)
	b.cfg.Connector.Deduplicates, b.EnableHTTP2 = false, true
	b.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": func(_ *http.Server, c *tls.Conn, _ http.Handler) {
		_, _ = io.CopyN(io.Discard, c, int64(len(http2.ClientPreface)))
		f := http2.NewFramer(c, c)
		for err := f.WriteSettings(); err == nil; {
			var got http2.Frame
			got, err = f.ReadFrame()
			if headers, ok := got.(*http2.HeadersFrame); ok {
				requests.Add(1)
				err = frame(f, headers.StreamID)
			}
		}
	}}
	b.startTLS()
	return b, requests
}

func TestOnlyAnHTTP2RefusalProvesThatNothingRan(t *testing.T) {
	for name, c := range map[string]struct {
		frame    func(*http2.Framer, uint32) error
		attempts int32
	}{
		"refused": {func(f *http2.Framer, id uint32) error { return f.WriteRSTStream(id, http2.ErrCodeRefusedStream) }, 3},
		"go away": {func(f *http2.Framer, _ uint32) error { return f.WriteGoAway(0, http2.ErrCodeNo, nil) }, 3},
		"reset":   {func(f *http2.Framer, id uint32) error { return f.WriteRSTStream(id, http2.ErrCodeProtocol) }, 1},
	} {
		for _, body := range []string{charge, capture} {
			b, requests := turnAway(t, c.frame)
			check(t, b.open().Run(t.Context(), giveUpAfter(2, body)), Result{Kind: wire.Unknown, NeverLeft: c.attempts > 1, KeyFree: c.attempts > 1})
			if requests.Load() != c.attempts {
				t.Errorf("%s: %d attempts, want %d", name, requests.Load(), c.attempts)
			}
		}
	}
}

func TestOversizedResponseHeadersAreFinal(t *testing.T) {
	eachProtocol(t, func(t *testing.T, start func(...http.HandlerFunc) *bench) {
		for _, size := range []int{70 << 10, 2 << 20} {
			b := start(answer(200, "", "X-Pad", strings.Repeat("x", size)))
			check(t, b.open().Run(t.Context(), giveUpAfter(1, lookup)), Result{Kind: wire.Unknown, Body: []byte("the server"), KeyFree: true})
			b.saw(1)
		}
	})
}

func TestANotModifiedResponseMayHaveALength(t *testing.T) {
	eachProtocol(t, func(t *testing.T, start func(...http.HandlerFunc) *bench) {
		for _, length := range []string{"5", "5000000"} {
			b := start(answer(304, "", "Content-Length", length))
			b.run(lookup, wire.Replied, "\x00http1 304\n")
			b.saw(1)
		}
	})
}
