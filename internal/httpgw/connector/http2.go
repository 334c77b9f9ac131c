package connector

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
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

func (l *http2Link) Close() error {
	l.socket.bePolite()
	return l.ClientConn.Close()
}

func (l *http2Link) send(ctx context.Context, cutoff time.Time, r *request) (_ *http.Response, left bool, _ error) {
	e := newExchange(ctx, l.socket, r.due(cutoff), cutoff)
	response, err := l.RoundTrip(r.outgoing().WithContext(httptrace.WithClientTrace(e.ctx, &e.trace)))
	if err != nil {
		defer e.end()
		left, err = e.fail(err)
		return nil, left, err
	}
	e.answer(response.Body)
	response.Body = e
	return response, true, nil
}

// refused reports whether an HTTP/2 server has promised that it did not process a
// request (RFC 9113, section 8.7). net/http exports neither error. If it rewords
// them, such requests become unknown, and none is repeated wrongly.
func refused(err error) bool {
	text := err.Error()
	return text == "http2: Transport received Server's graceful shutdown GOAWAY" ||
		strings.HasPrefix(text, "stream error: ") && strings.HasSuffix(text, "; REFUSED_STREAM; received from peer")
}
