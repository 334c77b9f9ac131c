package connector

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/understudy-ha/understudy/internal/httpgw/envelope"
)

// quoted is how much of an error's content goes into an outcome's reason.
const quoted = 512

// An attempt is what came of sending a request once.
type attempt struct {
	left   bool // The server may have acted on it.
	status int  // It is zero if no response came.
	reply  []byte
	err    error // It says why there is no reply.
	// setback, if set, is why another attempt might do better. It quotes neither
	// request nor response, so it may be logged.
	setback string
	wait    time.Duration // The server asked for this pause.
	// thenUnreached says that the call's latest attempt, this or a later one, could not leave.
	thenUnreached bool
}

func failed(left bool, setback string) attempt {
	return attempt{left: left, err: errors.New(setback), setback: setback}
}

// attempt sends a request once. End is when connector.retry_for is over.
func (c *HTTP) attempt(ctx context.Context, end time.Time, r *request, held func() bool) attempt {
	cutoff := time.Now().Add(c.cfg.Timeout)
	if cutoff.After(end) {
		cutoff = end
	}
	conn, waited, err := c.pool.take(ctx, cutoff)
	if err != nil {
		return failed(false, describe(err))
	}
	if over(ctx, cutoff) || r.late(time.Now()) {
		conn.release()
		c.pool.put(conn, true)
		return failed(false, "its deadline passed before there was a connection to send it on")
	}
	if waited && held != nil && held() {
		conn.release()
		c.pool.put(conn, true)
		return failed(false, "it was halted or blocked while it waited for a connection")
	}
	// Cutting an attempt short is of use only if another can follow.
	if !r.harmless || r.late(cutoff) {
		cutoff = end
	}
	response, left, err := conn.send(ctx, cutoff, r)
	if err != nil {
		c.pool.put(conn, false)
		if unreadable(err) {
			return attempt{left: true, err: errors.New("the server's response cannot be passed on: its headers are too large, or garbled")}
		}
		if left && (over(ctx, cutoff) || errors.Is(err, context.DeadlineExceeded)) {
			c.pool.closeIdle() // A firewall that has forgotten this connection has forgotten those too.
		}
		return failed(left, describe(err))
	}
	c.answered.Store(true)
	a := c.read(r, response)
	_ = response.Body.Close()
	c.pool.put(conn, conn.reusable() && !over(ctx, cutoff))
	return a
}

func over(ctx context.Context, cutoff time.Time) bool {
	return ctx.Err() != nil || time.Until(cutoff) <= 0
}

// unreadable reports whether net/http gave up on a response's headers, as it would
// in every attempt. HTTP/2 may do so by ending the connection.
func unreadable(err error) bool {
	text := err.Error()
	return errors.Is(err, errHeadTooLarge) || strings.Contains(text, "response header list larger") ||
		text == "connection error: PROTOCOL_ERROR" || text == "connection error: COMPRESSION_ERROR"
}

// read takes in a response, and judges whether it is final.
func (c *HTTP) read(r *request, response *http.Response) attempt {
	status := response.StatusCode
	a := attempt{left: true, status: status}
	// A server that replays its stored answer will give the same one every time.
	replayed := strings.EqualFold(response.Header.Get("Idempotent-Replayed"), "true") ||
		strings.EqualFold(response.Header.Get("Idempotency-Replayed"), "true")
	if slices.Contains(c.cfg.RetryStatuses, status) && !replayed {
		a.setback, a.wait = "the server answered "+strconv.Itoa(status), retryAfter(response.Header.Get("Retry-After"))
	}
	content, length := io.Reader(response.Body), response.ContentLength
	if r.method == http.MethodHead || status == http.StatusNoContent || status == http.StatusNotModified {
		content, length = http.NoBody, 0 // Their length is that of content which is not sent.
	}
	head := envelope.Buffer(length)
	switch {
	case status < 200:
		a.err = fmt.Errorf("the server answered %d, which ends no request", status)
		return a
	case r.enveloped:
		c.filterResponse(response.Header)
		if r.method == http.MethodHead && response.ContentLength >= 0 {
			// No content follows from which the caller could learn the length.
			response.Header.Set("Content-Length", strconv.FormatInt(response.ContentLength, 10))
		}
		head = envelope.AppendHead(head, strconv.Itoa(status), response.Header)
	case status >= 300:
		// A plain reply has no place for a status, and would pass for success.
		start, _ := io.ReadAll(io.LimitReader(content, quoted))
		a.err = fmt.Errorf("the server answered %d: %q", status, start)
		return a
	}
	reply, err := envelope.AppendContent(head, content, length)
	switch {
	case errors.Is(err, envelope.ErrTooLarge):
		a.err = fmt.Errorf("the server answered %d, but its response cannot be passed on: %w", status, err)
	case err != nil:
		a.setback = fmt.Sprintf("the server answered %d, but its content was cut off: %s", status, describe(err))
		a.err = errors.New(a.setback)
	}
	a.reply = reply
	return a
}

// describe says why an attempt got no whole response. The text of net/http is kept
// only where it cannot quote what the server sent.
func describe(err error) string {
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "the server did not answer in time"
	case errors.Is(err, context.Canceled):
		return "the node stopped the call"
	case refused(err):
		return "the server turned the request away unread"
	}
	if cause, ok := errors.AsType[*net.OpError](err); ok {
		return cause.Error()
	}
	if cause, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return cause.Error() + "; check connector.ca and upstream.url"
	}
	if cause, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return cause.Error() + "; check the scheme of upstream.url"
	}
	return "the server closed the connection, or its response is not HTTP"
}

// retryAfter reads a number of seconds or a date. Anything else asks for no wait.
func retryAfter(value string) time.Duration {
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		const longest = 1 << 62 // This leaves room to add to it.
		return min(max(time.Until(date), 0), longest)
	}
	return 0
}
