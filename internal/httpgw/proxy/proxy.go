// Package proxy is HTTP in front of the terminal library, for programs that are
// not written in Go.
package proxy

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/understudy-ha/understudy/internal/httpgw/envelope"
	"github.com/understudy-ha/understudy/terminal"
)

// A gateway is the part of terminal.Client that the proxy uses.
type gateway interface {
	Do(context.Context, terminal.Request, []byte) ([]byte, error)
	Reachable() error
}

type handler struct {
	gateway gateway
	guard   guard
	timeout time.Duration
	slots   chan struct{} // One is filled for each request under way.
	// enveloping is set if the upstream is an HTTP server, so that bodies are envelopes.
	enveloping bool
	tally      tally
	spareCalls sync.Pool
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A browser that is pointed here must not run what a reply holds.
	w.Header()["X-Content-Type-Options"] = noSniff
	p := h.serve(w, r)
	h.tally.count(p)
	if p != nil {
		p.write(w)
	}
}

func (h *handler) serve(w http.ResponseWriter, r *http.Request) *problem {
	if p := h.guard.admit(r); p != nil {
		return p
	}
	key, p := keyOf(r)
	if p != nil {
		return p
	}
	select {
	case h.slots <- struct{}{}:
	default:
		return notSent(http.StatusServiceUnavailable, fmt.Sprintf("the proxy is at its limit of %d requests under way (--max-requests)", cap(h.slots)))
	}
	c := h.newCall()
	defer h.release(c)
	c.request, p = h.read(r, key, c.buffer)
	if p != nil {
		return p
	}
	if err := h.gateway.Reachable(); err != nil {
		return notSent(http.StatusServiceUnavailable, err.Error())
	}
	// The margin is for the way from the gateway to the server, so that nothing
	// arrives there after the caller has been told to give up.
	c.request.Deadline = time.Now().Add(h.timeout - min(h.timeout/10, time.Second))
	switch {
	case !c.await(h.timeout):
		return failure(fmt.Errorf("%w: none came within %v (--timeout); the request may have started, and will not start from now on", terminal.ErrUnknown, h.timeout))
	case c.err != nil:
		return failure(c.err)
	}
	return h.reply(w, r, c.reply)
}

func (h *handler) reply(w http.ResponseWriter, r *http.Request, reply []byte) *problem {
	header, status := w.Header(), http.StatusOK
	// A Processor may have made the request a plain one, whose reply is plain too.
	if h.enveloping && envelope.Is(reply) {
		line, content, err := envelope.OpenReply(reply, header)
		status, _ = strconv.Atoi(line)
		if err != nil || status < 200 || status > 999 {
			return &problem{Outcome: outcomeUnknown, Status: http.StatusBadGateway, Detail: "the request ran, but its reply is not an HTTP response"}
		}
		reply = content
		length := header["Content-Length"]
		envelope.KeepEndToEnd(header)
		if r.Method == http.MethodHead && length != nil {
			header["Content-Length"] = length // It is that of the content which a GET would bring.
		}
		header["X-Content-Type-Options"] = noSniff
	}
	if header["Content-Type"] == nil {
		header["Content-Type"] = octets
	}
	if r.Method != http.MethodHead && len(reply) > 0 {
		header["Content-Length"] = []string{strconv.Itoa(len(reply))}
	}
	header[outcomeHeader] = replied
	w.WriteHeader(status)
	_, _ = w.Write(reply) // A caller that has gone will ask again.
	return nil
}
