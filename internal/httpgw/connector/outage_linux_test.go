package connector

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/understudy-ha/understudy/internal/wire"
)

// A tap is a listener that lets a test cut off the first connection that it accepts.
type tap struct {
	net.Listener
	once  sync.Once
	first chan *tapped
}

func (l *tap) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &tapped{TCPConn: conn.(*net.TCPConn), ended: make(chan error, 1)}
	l.once.Do(func() { l.first <- c })
	return c, nil
}

// A tapped is the server's end of a connection.
type tapped struct {
	*net.TCPConn
	received atomic.Int64
	ended    chan error // It gets the error that ended the server's reading.
}

func (c *tapped) Read(b []byte) (int, error) {
	n, err := c.TCPConn.Read(b)
	c.received.Add(int64(n))
	if errors.Is(err, io.EOF) || errors.Is(err, unix.ECONNRESET) {
		select {
		case c.ended <- err:
		default:
		}
	}
	return n, err
}

func (c *tapped) control(t *testing.T, set func(fd int) error) {
	t.Helper()
	raw, _ := c.SyscallConn()
	var failure error
	if err := raw.Control(func(fd uintptr) { failure = set(int(fd)) }); err != nil || failure != nil {
		t.Fatal(err, failure)
	}
}

// cut drops every packet that comes for the connection, as a dead network would.
func (c *tapped) cut(t *testing.T) {
	c.control(t, func(fd int) error {
		dropAll := &unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}
		return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, dropAll)
	})
	c.received.Store(0)
}

// expectNothingMore ends the outage. A keep-alive probe then finds the connection gone,
// unless the other kernel still holds bytes for it.
func (c *tapped) expectNothingMore(t *testing.T) {
	t.Helper()
	c.control(t, func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DETACH_FILTER, 0) })
	_ = c.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second})
	select {
	case err := <-c.ended:
		t.Log("the connection ended with", err)
	case <-time.After(10 * time.Second):
		t.Error("the connection is still open")
	}
	if n := c.received.Load(); n > 0 {
		t.Errorf("%d bytes arrived after the attempt was given up", n)
	}
}

// startTapped returns a connector with one idle connection, and the server's end of that.
func (b *bench) startTapped(protocol string) (*HTTP, *tapped) {
	listener := &tap{Listener: b.Listener, first: make(chan *tapped, 1)}
	b.Listener = listener
	b.EnableHTTP2 = protocol == "HTTP2"
	if protocol != "plain" {
		b.startTLS()
	}
	c := b.open()
	for range 2 { // By the second response, HTTP/2 has exchanged its settings.
		check(b.t, c.Run(b.t.Context(), callOf(lookup)), Result{})
	}
	return c, <-listener.first
}

func TestAnAttemptThatWasGivenUpNeverArrives(t *testing.T) {
	const soon = 400 * time.Millisecond
	byDeadline := func(body string) func(context.Context, *HTTP) Result {
		return func(ctx context.Context, c *HTTP) Result {
			call := callOf(body)
			call.Request.Deadline = time.Now().Add(soon).UnixNano()
			return c.Run(ctx, call)
		}
	}
	var cases sync.WaitGroup // They only wait, so they need no processor each.
	defer cases.Wait()
	for name, giveUp := range map[string]func(context.Context, *HTTP) Result{
		"deadline":           byDeadline(charge),
		"deadline and large": byDeadline(charge + strings.Repeat("0", wire.MaxBody/2)),
		"timeout": func(ctx context.Context, c *HTTP) Result {
			c.cfg.Timeout = soon
			return c.Run(ctx, giveUpAfter(0, "\x00http1 PUT /limit\n\n1"))
		},
		"stop": func(ctx context.Context, c *HTTP) Result {
			ctx, cancel := context.WithTimeout(ctx, soon)
			defer cancel()
			return c.Run(ctx, callOf(charge))
		},
	} {
		for _, protocol := range []string{"plain", "TLS", "HTTP2"} {
			cases.Go(func() {
				t.Run(name+" over "+protocol, func(t *testing.T) {
					b := newBench(t, answer(200, ""))
					c, server := b.startTapped(protocol)
					server.cut(t)
					began := time.Now()
					if got := giveUp(t.Context(), c); got.Kind != wire.Unknown || time.Since(began) > b.cfg.Connector.RetryFor/2 {
						t.Errorf("kind %d, %q, after %v", got.Kind, got.Body, time.Since(began))
					}
					server.expectNothingMore(t)
				})
			})
		}
	}
}

func TestARequestThatTheServerHasOutlastsItsDeadline(t *testing.T) {
	eachProtocol(t, func(t *testing.T, start func(...http.HandlerFunc) *bench) {
		for _, body := range []string{charge, charge + strings.Repeat("0", 4*smallRequest)} {
			const wait = 500 * time.Millisecond
			c := start(answer(200, ""), func(w http.ResponseWriter, r *http.Request) {
				time.Sleep(wait + 2*ackGrace)
				answer(201, "paid")(w, r)
			}).open()
			c.Run(t.Context(), callOf(lookup))
			call := callOf(body)
			call.Request.Deadline = time.Now().Add(wait).UnixNano()
			check(t, c.Run(t.Context(), call), Result{Body: []byte("\x00http1 201\n\npaid")})
		}
	})
}

func TestGivingUpARequestThatArrivedSparesTheOthersOnItsConnection(t *testing.T) {
	t.Parallel()
	arrived, givenUp := make(chan struct{}), make(chan struct{})
	b := newBench(t, answer(200, ""), answer(200, ""), func(w http.ResponseWriter, r *http.Request) {
		close(arrived)
		<-givenUp
		answer(201, "paid")(w, r)
	}, hang)
	b.cfg.Connector.Deduplicates = false
	c, _ := b.startTapped("HTTP2")
	c.cfg.Timeout = 500 * time.Millisecond
	go func() {
		defer close(givenUp)
		<-arrived
		c.Run(t.Context(), giveUpAfter(0, lookup))
	}()
	check(t, c.Run(t.Context(), callOf(charge)), Result{Body: []byte("\x00http1 201\n\npaid")})
}

func TestAnIdleConnectionIsNotReset(t *testing.T) {
	c, server := newBench(t, answer(200, "")).startTapped("plain")
	c.pool.closeIdle()
	if err := <-server.ended; !errors.Is(err, io.EOF) {
		t.Errorf("the server's read ended with %v", err)
	}
}
