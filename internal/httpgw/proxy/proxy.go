// Package proxy is HTTP in front of the terminal library, for programs that are
// not written in Go.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/httpgw/envelope"
	"github.com/understudy-ha/understudy/internal/textfile"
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
	// http is set if the upstream is an HTTP server, which gets the whole request.
	// Any other gets the content alone.
	http *config.Connector
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A browser that is pointed here must not run what a reply holds.
	w.Header()["X-Content-Type-Options"] = noSniff
	if p := h.serve(w, r); p != nil {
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
	var overdue <-chan result
	select {
	case h.slots <- struct{}{}:
		defer func() { h.release(overdue) }()
	default:
		return notSent(http.StatusServiceUnavailable, fmt.Sprintf("the proxy is at its limit of %d requests under way (--max-requests)", cap(h.slots)))
	}
	body, p := h.read(r)
	if p != nil {
		return p
	}
	if err := h.gateway.Reachable(); err != nil {
		return notSent(http.StatusServiceUnavailable, err.Error())
	}
	done := make(chan result, 1)
	go func() {
		// No context ends the wait, since giving up would withdraw nothing.
		reply, err := h.gateway.Do(context.Background(), terminal.Request{Body: body, Key: key}, body) // The body is copied before a reply comes.
		done <- result{reply, err}
	}()
	select {
	case got := <-done:
		if got.err != nil {
			return failure(got.err)
		}
		return h.reply(w, r, got.reply)
	case <-time.After(h.timeout):
		overdue = done
		return failure(fmt.Errorf("%w: none came within %v (--timeout); the request may yet run", terminal.ErrUnknown, h.timeout))
	}
}

type result struct {
	reply []byte
	err   error
}

// release frees a slot, but an overdue request's only once it has an outcome. Until
// then it holds a stream, and callers' retries would use up the cluster's.
func (h *handler) release(overdue <-chan result) {
	if overdue == nil {
		<-h.slots
		return
	}
	go func() {
		<-overdue
		<-h.slots
	}()
}

// keyOf returns the caller's key. Without one, a caller that repeats a request
// after an unknown outcome would run it twice, so only reads may lack it.
func keyOf(r *http.Request) (string, *problem) {
	keys := r.Header["Idempotency-Key"]
	read := (r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodOptions) && r.ContentLength == 0
	switch {
	case len(keys) == 0 && read:
		return "", nil
	case len(keys) == 0:
		return "", notSent(http.StatusBadRequest, "this request needs an Idempotency-Key header: name the operation with it, and send the same one in every retry")
	case len(keys) > 1 || keys[0] == "" || len(keys[0]) > terminal.MaxKey || !textfile.Printable(keys[0]):
		return "", notSent(http.StatusBadRequest, fmt.Sprintf("give one Idempotency-Key, of 1 to %d printable ASCII characters", terminal.MaxKey))
	}
	return keys[0], nil
}

func (h *handler) read(r *http.Request) ([]byte, *problem) {
	body := make([]byte, 0, 1024)
	envelope.KeepEndToEnd(r.Header)
	if h.http != nil {
		body = envelope.AppendHead(body, r.Method+" "+r.URL.RequestURI(), r.Header)
	}
	body, err := envelope.AppendContent(body, r.Body, r.ContentLength)
	switch {
	case errors.Is(err, envelope.ErrTooLarge):
		return nil, notSent(http.StatusRequestEntityTooLarge, "the request is too large: "+err.Error())
	case err != nil:
		return nil, notSent(http.StatusBadRequest, "the request's content was cut off, or came too slowly")
	}
	return body, nil
}

func (h *handler) reply(w http.ResponseWriter, r *http.Request, reply []byte) *problem {
	header, status := w.Header(), http.StatusOK
	// A Processor may have made the request a plain one, whose reply is plain too.
	if h.http != nil && envelope.Is(reply) {
		line, content, err := envelope.Open(reply, header)
		status, _ = strconv.Atoi(line)
		if err != nil || status < 200 || status > 599 {
			return &problem{outcomeUnknown, http.StatusBadGateway, "the request ran, but its reply is not an HTTP response"}
		}
		reply = content
		envelope.KeepEndToEnd(header)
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
