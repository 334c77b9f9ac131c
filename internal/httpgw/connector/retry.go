package connector

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptrace"
	"strconv"
	"time"

	"github.com/understudy-ha/understudy/internal/httpgw/envelope"
)

const (
	firstBackoff = 20 * time.Millisecond
	lastBackoff  = 5 * time.Second
	// quoted is how much of an error's content goes into an outcome's reason.
	quoted = 512
)

// A setback is a failed attempt that is worth repeating. It quotes neither
// request nor response, so it may be logged.
type setback struct {
	reason string
	wait   time.Duration // That the server asked for.
}

func (s *setback) Error() string { return s.reason }

// persist repeats a call until the server gives a final answer. An error means
// that the outcome is unknown. No attempt starts after the deadline, which is in
// Unix nanoseconds, or zero.
func (c *HTTP) persist(ctx context.Context, k *call, deadline int64) ([]byte, error) {
	end := time.Now().Add(c.cfg.RetryFor)
	inTime := func(wait time.Duration) bool {
		at := time.Now().Add(wait)
		return at.Before(end) && (deadline == 0 || at.UnixNano() <= deadline)
	}
	for attempts, backoff := 1, firstBackoff; ; attempts, backoff = attempts+1, min(2*backoff, lastBackoff) {
		reply, err := c.attempt(ctx, k, min(c.cfg.Timeout, time.Until(end)), deadline)
		failed, repeat := errors.AsType[*setback](err)
		if !repeat || ctx.Err() != nil {
			return reply, err
		}
		wait := failed.wait + backoff/2 + rand.N(backoff/2)
		if inTime(wait) {
			c.log.Warn().Err(err).Msg("the connector will repeat a request")
			select {
			case <-time.After(wait):
				wait = 0 // The process may have stood still for longer, so look again.
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
		if !inTime(wait) {
			c.givenUp.Add(1)
			c.log.Error().Int("attempts", attempts).Err(err).Msg("the connector gave a request up; its outcome is unknown")
			return nil, fmt.Errorf("given up after attempt %d: %w", attempts, err)
		}
		c.retries.Add(1)
	}
}

func (c *HTTP) attempt(ctx context.Context, k *call, timeout time.Duration, deadline int64) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if deadline != 0 {
		ctx = notAfter(ctx, deadline)
	}
	request := k.request.WithContext(ctx)
	request.Body, _ = k.body()
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		if late, ok := errors.AsType[*setback](context.Cause(ctx)); ok {
			return nil, late
		}
		return nil, broken(err)
	}
	defer response.Body.Close()
	status := response.StatusCode
	switch {
	case status >= 500, status == http.StatusRequestTimeout, status == http.StatusConflict, status == http.StatusTooManyRequests:
		_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // So that the connection is kept.
		return nil, &setback{"the server answered " + strconv.Itoa(status), retryAfter(response.Header.Get("Retry-After"))}
	case status < 200:
		return nil, fmt.Errorf("the server answered %d, which ends no request", status)
	case !k.enveloped && status >= 300:
		// A plain reply has no place for a status, and would pass for success.
		content, _ := io.ReadAll(io.LimitReader(response.Body, quoted))
		return nil, fmt.Errorf("the server answered %d: %q", status, content)
	}
	reply := make([]byte, 0, 1024)
	if k.enveloped {
		reply = envelope.AppendHead(reply, strconv.Itoa(status), response.Header, c.cfg.ResponseHeaders)
	}
	length := response.ContentLength
	if request.Method == http.MethodHead {
		length = 0
	}
	reply, err = envelope.AppendContent(reply, response.Body, length)
	switch {
	case errors.Is(err, envelope.ErrTooLarge):
		return nil, fmt.Errorf("the server answered %d, but its response cannot be passed on: %w", status, err)
	case err != nil:
		return nil, broken(err)
	}
	return reply, nil
}

// notAfter returns a context that ends if its request gets a connection past the
// deadline. That wait can be long, and the transport repeats a request by itself
// when a kept connection breaks.
func notAfter(ctx context.Context, deadline int64) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
		if time.Now().UnixNano() <= deadline {
			return
		}
		cancel(&setback{reason: "its deadline passed before there was a connection to send it on"})
		// HTTP/1 writes without a look at the context. HTTP/2 looks, and shares its connection.
		if secure, ok := got.Conn.(*tls.Conn); !ok || secure.ConnectionState().NegotiatedProtocol != "h2" {
			_ = got.Conn.Close()
		}
	}})
}

// broken describes an attempt that got no whole response. The transport's own
// text is kept only where it cannot quote what the server sent.
func broken(err error) *setback {
	if errors.Is(err, context.DeadlineExceeded) {
		return &setback{reason: "the server did not answer in time"}
	}
	if cause, ok := errors.AsType[*net.OpError](err); ok {
		return &setback{reason: cause.Error()}
	}
	if cause, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &setback{reason: cause.Error() + "; check connector.ca and upstream.url"}
	}
	if cause, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return &setback{reason: cause.Error() + "; check the scheme of upstream.url"}
	}
	return &setback{reason: "the server closed the connection, or its response is not HTTP"}
}

// retryAfter reads a number of seconds or a date. Anything else asks for no wait.
func retryAfter(value string) time.Duration {
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		const longest = 1 << 62 // Leaves room to add to.
		return min(max(time.Until(date), 0), longest)
	}
	return 0
}
