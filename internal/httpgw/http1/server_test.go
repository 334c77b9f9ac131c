package http1

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

const patience = 30 * time.Second

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve returns a server, and a function that connects to it.
func serve(t *testing.T, firstWait time.Duration, handler http.HandlerFunc) (*Server, func() *caller) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	s := NewServer(&http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0), ReadHeaderTimeout: firstWait, IdleTimeout: 2 * patience})
	go func() { _ = s.Serve(listener) }()
	t.Cleanup(func() { _ = s.Shutdown() })
	return s, func() *caller {
		conn, err := net.Dial("tcp", listener.Addr().String())
		must(t, err)
		t.Cleanup(func() { conn.Close() })
		must(t, conn.SetDeadline(time.Now().Add(patience)))
		return &caller{t, conn, bufio.NewReader(conn)}
	}
}

type caller struct {
	t    *testing.T
	conn net.Conn
	in   *bufio.Reader
}

func (c *caller) send(text string) *caller {
	_, err := io.WriteString(c.conn, text)
	must(c.t, err)
	return c
}

// receive describes the next response, and reports whether it took the short cut.
func (c *caller) receive() (text string, short bool) {
	c.t.Helper()
	r, err := http.ReadResponse(c.in, nil)
	must(c.t, err)
	defer r.Body.Close()
	_, err = http.ParseTime(r.Header.Get("Date"))
	must(c.t, err)
	short = r.Header.Get("Short") == "true"
	r.Header.Del("Short")
	r.Header.Del("Date")
	return describe(r.Body, r.StatusCode, r.Header, r.Close), short
}

func (c *caller) awaitEnd() {
	c.t.Helper()
	if b, err := c.in.ReadByte(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("the connection goes on: %q, %v", b, err)
	}
}

// echo answers with the status in the path, and the content as often as the query says.
func echo(w http.ResponseWriter, r *http.Request) {
	content, _ := io.ReadAll(r.Body)
	status, _ := strconv.Atoi(r.URL.Path[1:])
	times, _ := strconv.Atoi(r.URL.RawQuery)
	content = bytes.Repeat(content, times)
	_, short := w.(*exchange)
	w.Header().Set("Short", fmt.Sprint(short))
	w.Header().Set("Content-Type", "text/csv")
	w.Header().Set("Content-Length", fmt.Sprint(len(content)))
	w.Header()["Seen"] = r.Header["Say"]
	if status == http.StatusForbidden {
		w.Header().Set("Connection", "close")
	}
	w.WriteHeader(status)
	_, _ = w.Write(content)
}

func post(target, fields string) string {
	return "POST " + target + " HTTP/1.1\r\nHost: h\r\n" + fields + "Content-Length: 2\r\n\r\nhi"
}

func TestTheShortCutAnswersAsNetHTTPDoes(t *testing.T) {
	_, dial := serve(t, patience, echo)
	quick, full := dial(), dial()
	for i, target := range []string{"/200?1", "/200?0", "/204?1", "/304?1", "/599?30000", "/200?4000000", "/200?1", "/403?1"} {
		say := strings.Repeat("Say: a\r\n", i%3)
		got, short := quick.send(post(target, say)).receive()
		want, long := full.send(post(target, say+"Pragma: x\r\n")).receive()
		if got != want || !short || long {
			t.Errorf("%s: got %.200s (%v), want %.200s (%v)", target, got, short, want, long)
		}
	}
	quick.awaitEnd()
}

func TestAConnectionIsHandedOverWithAllThatWasRead(t *testing.T) {
	_, dial := serve(t, patience, echo)
	simple := post("/200?1", "")
	for name, parts := range map[string][]string{
		"chunked":   {"POST /200?1 HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n", simple},
		"pipelined": {simple + simple},
		"in pieces": {simple + simple[:9], simple[9 : len(simple)-1], simple[len(simple)-1:]},
		"large":     {post("/200?1", "Pad: "+strings.Repeat("x", 2*readBytes)+"\r\n"), simple},
	} {
		c := dial()
		want, _ := c.send(simple).receive()
		for _, part := range parts {
			c.send(part)
		}
		for range 2 {
			if got, short := c.receive(); got != want || short {
				t.Errorf("%s: got %s (%v), want %s", name, got, short, want)
			}
		}
	}
}

func TestSilenceAndAPanicEndOnlyTheirConnection(t *testing.T) {
	_, dial := serve(t, time.Millisecond, echo)
	dial().awaitEnd()
	_, dial = serve(t, patience, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/panic" {
			panic("on purpose")
		}
		echo(w, r)
	})
	dial().send(post("/panic", "")).awaitEnd()
	dial().send(post("/200?1", "")).receive()
}

func TestShutdownAnswersWhatIsUnderWay(t *testing.T) {
	started, release := make(chan struct{}), make(chan struct{})
	s, dial := serve(t, patience, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/202" {
			close(started)
			<-release
		}
		echo(w, r)
	})
	idle, busy := dial(), dial()
	idle.send(post("/200?1", "")).receive()
	busy.send(post("/202?1", ""))
	<-started
	stopped := make(chan error, 1)
	go func() { stopped <- s.Shutdown() }()
	idle.awaitEnd()
	select {
	case err := <-stopped:
		t.Errorf("it stopped with a request under way: %v", err)
	case <-time.After(20 * time.Millisecond):
		defer func() { must(t, <-stopped) }()
	}
	close(release)
	if got, _ := busy.receive(); !strings.Contains(got, `true} "hi"`) {
		t.Errorf("got %s", got)
	}
	busy.awaitEnd()
}

func TestADirectConnectionCarriesMoreThanItsSocketHolds(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	far, err := listener.Accept()
	must(t, err)
	defer far.Close()
	must(t, near.(*net.TCPConn).SetWriteBuffer(4096))
	from, to := Direct(near.(*net.TCPConn)), Direct(far.(*net.TCPConn))

	must(t, to.SetReadDeadline(time.Now().Add(time.Millisecond)))
	if _, err := to.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a read of nothing ended with %v", err)
	}
	must(t, to.SetReadDeadline(time.Now().Add(patience)))
	var sent []byte
	for n := range 50_000 {
		sent = strconv.AppendInt(sent, int64(n), 10)
	}
	go func() {
		defer from.Close()
		_, _ = io.Copy(from, io.LimitReader(bytes.NewReader(sent), int64(len(sent))))
	}()
	got, err := io.ReadAll(to)
	if err != nil || !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes of %d, and %v", len(got), len(sent), err)
	}
}
