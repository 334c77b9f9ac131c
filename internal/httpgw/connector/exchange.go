package connector

import (
	"context"
	"errors"
	"io"
	"net/http/httptrace"
	"strings"
	"sync"
	"time"
)

// An exchange is one request on an HTTP/2 connection, and then its response's body.
//
// Cancelling a stream does not take back what the kernel holds of it; only a reset of the
// connection does. That breaks the other streams too, so it is done only if this request
// may not have arrived.
type exchange struct {
	ctx     context.Context
	cancel  context.CancelFunc
	trace   httptrace.ClientTrace
	socket  *socket
	cutoff  time.Time
	content io.ReadCloser

	mu       sync.Mutex
	timer    *time.Timer // It fires when the request is due, and again at the cutoff.
	begun    bool        // The headers have been written.
	through  int64       // The request ends within so many of the socket's bytes. It is zero until all is written.
	answered bool
	timedOut bool
	givenUp  bool
	ended    bool
}

func newExchange(ctx context.Context, s *socket, due, cutoff time.Time) *exchange {
	e := &exchange{socket: s, cutoff: cutoff}
	e.ctx, e.cancel = context.WithCancel(ctx)
	e.trace.WroteHeaders = e.wroteHeaders
	e.trace.WroteRequest = e.wroteRequest
	e.mu.Lock()
	defer e.mu.Unlock()
	e.timer = time.AfterFunc(time.Until(due), e.expire)
	return e
}

func (e *exchange) wroteHeaders() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.begun = true
	e.resetIfGivenUp()
}

func (e *exchange) wroteRequest(info httptrace.WroteRequestInfo) {
	if info.Err != nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.through = e.socket.offered.Load()
	e.resetIfGivenUp()
}

// resetIfGivenUp takes back a write that crossed the decision to give up.
func (e *exchange) resetIfGivenUp() {
	if e.givenUp {
		_ = e.socket.Close()
	}
}

func (e *exchange) answer(content io.ReadCloser) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.answered = true
	e.content = content
}

// expire gives the request up, unless the server has it and there is time left to wait.
func (e *exchange) expire() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ended {
		return
	}
	arrived := e.answered || e.through > 0 && e.socket.delivered(e.through)
	if rest := time.Until(e.cutoff); arrived && rest > 0 {
		e.timer.Reset(rest)
		return
	}
	e.timedOut = true
	e.giveUp()
	e.cancel()
}

// giveUp sees to it that no more of the request reaches the server. The caller holds the lock.
func (e *exchange) giveUp() {
	if e.givenUp {
		return
	}
	e.givenUp = true
	through := e.through
	if through == 0 {
		through = e.socket.offered.Load() // Any of these bytes may be the request's.
	}
	if !e.socket.delivered(through) {
		_ = e.socket.Close()
	}
}

// fail deals with an error of net/http. It returns whether the request may have left, and the cause.
func (e *exchange) fail(err error) (left bool, _ error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	// It may still be writing if the context ended the wait.
	left = !refused(err) && (e.ctx.Err() != nil || e.begun)
	// After an error of the stream alone, the server has seen the request and is done with it.
	if left && !strings.HasPrefix(err.Error(), "stream error: ") {
		e.giveUp()
	}
	if e.timedOut {
		return left, context.DeadlineExceeded
	}
	return left, err
}

func (e *exchange) end() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.ended = true
	e.timer.Stop()
	e.cancel()
}

func (e *exchange) Read(p []byte) (int, error) {
	n, err := e.content.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		_, err = e.fail(err)
	}
	return n, err
}

func (e *exchange) Close() error {
	defer e.end()
	return e.content.Close()
}
