package connector

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"time"
)

// A link carries requests over one connection, and never sends one again by itself.
type link interface {
	// reserve claims room for a request, which send or release gives back.
	reserve() bool
	release()
	// ended reports whether the server has given up a connection that has room.
	ended() bool
	// send writes a request and waits for the head of its response, whose body the caller
	// must close. The cutoff applies to the body too. It reports that the request has
	// not left only if that is certain. If it fails, or the server lacks part of the
	// request at its deadline, the kernel is left with nothing of it to deliver later.
	send(ctx context.Context, cutoff time.Time, r *request) (_ *http.Response, left bool, _ error)
	// reusable reports whether the last response has left the connection fit for another.
	reusable() bool
	// Close is orderly, so no request may be under way.
	Close() error
}

// A dialer connects straight to the server, so the environment's proxy is not used.
type dialer struct {
	address string
	secure  *tls.Config // It is nil for plain HTTP.
	// pingAfter is how long an HTTP/2 connection may be silent. Pings find a dead one
	// before more requests are lost on it.
	pingAfter time.Duration
}

// dial returns a new link, and whether it takes many requests at once.
func (d *dialer) dial(ctx context.Context) (_ link, shared bool, _ error) {
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", d.address)
	if err != nil {
		return nil, false, err
	}
	s := newSocket(tcp.(*net.TCPConn))
	if d.secure == nil {
		return newHTTP1(s, s), false, nil
	}
	secured := tls.Client(s, d.secure)
	if err := secured.HandshakeContext(ctx); err != nil {
		s.bePolite() // The server should get the alert that says why.
		_ = s.Close()
		return nil, false, err
	}
	if secured.ConnectionState().NegotiatedProtocol != "h2" {
		return newHTTP1(s, secured), false, nil
	}
	l, err := d.newHTTP2(ctx, s, secured)
	if err != nil {
		_ = s.Close()
		return nil, false, err
	}
	return l, true, nil
}

// offering returns a copy of base, which may be nil, that asks host for either version of HTTP.
func offering(base *tls.Config, host string) *tls.Config {
	secure := new(tls.Config)
	if base != nil {
		secure = base.Clone()
	}
	if secure.ServerName == "" {
		secure.ServerName = host
	}
	secure.NextProtos = []string{"h2", "http/1.1"}
	return secure
}
