package connector

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"
)

// An http2Link is an HTTP/2 connection, which net/http runs.
type http2Link struct {
	*http.ClientConn
	socket *socket
}

func (d *dialer) newHTTP2(ctx context.Context, s *socket, secured *tls.Conn) (*http2Link, error) {
	transport := &http.Transport{
		DialTLSContext:         func(context.Context, string, string) (net.Conn, error) { return secured, nil },
		Protocols:              new(http.Protocols),
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxResponseHead,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: d.pingAfter, PingTimeout: d.pingAfter},
	}
	transport.Protocols.SetHTTP2(true)
	conn, err := transport.NewClientConn(ctx, "https", d.address)
	return &http2Link{conn, s}, err
}

func (l *http2Link) reserve() bool  { return l.Reserve() == nil }
func (l *http2Link) release()       { l.Release() }
func (l *http2Link) reusable() bool { return true }

// The kernel knows of a close before net/http does.
func (l *http2Link) ended() bool {
	return newPoller(l.socket.raw, peerClosed).ready() || l.Err() != nil
}

func (l *http2Link) send(ctx context.Context, cutoff time.Time, r *request) (_ *http.Response, left bool, _ error) {
	ctx, cancel := context.WithDeadline(ctx, cutoff)
	var wroteHeaders atomic.Bool
	trace := &httptrace.ClientTrace{WroteHeaders: func() { wroteHeaders.Store(true) }}
	response, err := l.RoundTrip(r.outgoing().WithContext(httptrace.WithClientTrace(ctx, trace)))
	if err == nil {
		response.Body = cancelling{response.Body, cancel}
		return response, true, nil
	}
	defer cancel()
	// It may still be writing if the context ended the wait.
	return nil, !refused(err) && (ctx.Err() != nil || wroteHeaders.Load()), err
}

// cancelling is a body that ends its request's context when it is closed.
type cancelling struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (c cancelling) Close() error {
	defer c.cancel()
	return c.ReadCloser.Close()
}

// refused reports whether an HTTP/2 server has promised that it did not process a
// request (RFC 9113, section 8.7). net/http exports neither error. If it rewords
// them, such requests become unknown, and none is repeated wrongly.
func refused(err error) bool {
	text := err.Error()
	return text == "http2: Transport received Server's graceful shutdown GOAWAY" ||
		strings.HasPrefix(text, "stream error: ") && strings.HasSuffix(text, "; REFUSED_STREAM; received from peer")
}
