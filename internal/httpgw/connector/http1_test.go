package connector

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/wire"
)

// verbatim answers with the given bytes, and then neither reads nor closes its connection.
func verbatim(t *testing.T, response string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		t.Cleanup(func() { conn.Close() })
		_, _ = io.WriteString(conn, response)
	}
}

func TestAConnectionThatIsOutOfStepIsNotUsedAgain(t *testing.T) {
	const first = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nfirst"
	for name, c := range map[string]struct {
		response string
		want     Result
	}{
		"a second response": {first + first, Result{Body: []byte("first")}},
		"the last":          {"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", Result{}},
		"another protocol":  {"HTTP/1.1 101 Switching Protocols\r\n\r\n", Result{Kind: wire.Unknown}},
		"content not read":  {"HTTP/1.1 200 OK\r\nContent-Length: 5000000\r\n\r\n", Result{Kind: wire.Unknown}},
	} {
		for _, secure := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				b := newBench(t, verbatim(t, c.response), answer(200, "second"))
				b.cfg.Connector.Deduplicates = false
				if secure {
					b.startTLS()
				}
				connector := b.open()
				check(t, connector.Run(t.Context(), callOf("a")), c.want)
				check(t, connector.Run(t.Context(), callOf("b")), Result{Body: []byte("second")})
				b.saw(2)
			})
		}
	}
}

func TestInterimResponsesArePassedOver(t *testing.T) {
	const hint, final = "HTTP/1.1 103 Early Hints\r\n\r\n", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npaid\r\n0\r\n\r\n"
	newBench(t, verbatim(t, hint+hint+final)).run("", wire.Replied, "paid")
	newBench(t, verbatim(t, strings.Repeat(hint, 2*maxResponseHead/len(hint))+final)).run("", wire.Unknown, "the server's response cannot be passed on")
}

func TestALargeRequestMayBeAnsweredBeforeItIsRead(t *testing.T) {
	content := strings.Repeat("x", wire.MaxBody)
	echo := func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		_, _ = io.Copy(w, r.Body)
	}
	for want, handler := range map[string]http.HandlerFunc{content: echo, "early": verbatim(t, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 5\r\n\r\nearly")} {
		b := newBench(t)
		b.cfg.Connector.Deduplicates, b.Config.Handler = false, handler
		connector := b.open()
		for range 2 {
			check(t, connector.Run(t.Context(), callOf(content)), Result{Body: []byte(want)})
		}
	}
}

func TestARequestOfWhichNothingWasWrittenHasNotLeft(t *testing.T) {
	for _, size := range []int{1, 2 * smallRequest} {
		b := newBench(t, answer(200, ""))
		c := b.open()
		conn, err := c.pool.connect(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		r, _ := c.prepare("", "k", &wire.Request{Body: make([]byte, size)})
		response, left, err := conn.send(t.Context(), time.Now().Add(-time.Second), r)
		if err == nil {
			_ = response.Body.Close()
		}
		if left || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%d bytes: left %v, %v", size, left, err)
		}
		b.saw(0)
	}
}

func TestAConnectionFollowsTheContextOfItsPresentCall(t *testing.T) {
	first, endFirst := context.WithCancel(t.Context())
	second, endSecond := context.WithCancel(t.Context())
	outlastFirst := func(w http.ResponseWriter, r *http.Request) {
		endFirst()
		time.Sleep(10 * time.Millisecond)
		answer(200, "b")(w, r)
	}
	b := newBench(t, answer(200, "a"), outlastFirst, answer(200, "c"))
	b.cfg.Connector.Deduplicates = false
	connector := b.open()
	check(t, connector.Run(first, callOf("a")), Result{Body: []byte("a")})
	check(t, connector.Run(second, callOf("b")), Result{Body: []byte("b")})
	endSecond()
	check(t, connector.Run(t.Context(), callOf("c")), Result{Body: []byte("c")})
	b.saw(3)
}

func TestASloppyHeaderCostsNoAnswer(t *testing.T) {
	const sized = "Content-Length: 4\r\n\r\npaid"
	long := strings.Repeat("x", 10<<10)
	for _, c := range []struct{ rest, want string }{
		{"x-ref : 7\r\n" + sized, "X-Ref: 7\n"},
		{"X-Ref\t: 7\n more\n" + sized, "X-Ref: 7 more\n"},
		{"X-Ref: a\x00b\rc\x7fé\r\n" + sized, "X-Ref: a b c é\n"},
		{"X-Ref : " + long + "\r\n" + sized, "X-Ref: " + long + "\n"},
		{" first\r\nA: 1\r\nX Ref: 7\r\n more\r\nX(: 7\r\n: 7\r\nno colon\r\n" + sized, "A: 1\n"},
		{"Understudy-Outcome : rejected\r\nAlt-Svc : clear\r\n" + sized, ""},
		{"Content-Length : 4\r\n\r\npaid", ""},
		{"Transfer-Encoding : chunked\r\n\r\n4\r\npaid\r\n0\r\n\r\n", ""},
	} {
		b := newBench(t, verbatim(t, "HTTP/1.1 201 Created\r\n"+c.rest))
		b.cfg.Connector.Deduplicates = false
		b.cfg.Connector.RetryFor = 5 * time.Second
		b.run(charge, wire.Replied, "\x00http1 201\n"+c.want+"\npaid")
	}
}
