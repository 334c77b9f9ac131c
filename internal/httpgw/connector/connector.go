// Package connector is the handler with which a node calls an HTTP(S) server.
// It repeats a request only if that is known to be harmless, and every attempt,
// from any node, carries the same Idempotency-Key.
package connector

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/net/http/httpguts"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/credentials"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// briefIdleLife is how long an unused connection is kept for a server that does
	// not deduplicate. A request that crosses the server's close of its connection is
	// unknown, so the connector closes first: servers wait a second or more.
	briefIdleLife = 750 * time.Millisecond
	idleLife      = time.Minute
)

var userAgent = []string{"understudy"}

// HTTP is the connector for one server. It is safe for concurrent use.
type HTTP struct {
	base        *url.URL
	cfg         config.Connector
	credentials *credentials.Follower[credentials.Client]
	pool        *pool
	log         zerolog.Logger

	retries, givenUp atomic.Uint64
	answered         atomic.Bool // A response has come since the last check.
}

// New reads the files that the connector needs, and follows them. It connects to nothing yet.
func New(cfg *config.Config, log zerolog.Logger) (*HTTP, error) {
	c := &HTTP{base: cfg.Upstream.URL, cfg: cfg.Connector, log: log.Sample(&zerolog.BurstSampler{Burst: 3, Period: 10 * time.Second})}
	port := c.base.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[c.base.Scheme]
	}
	address, err := httpguts.PunycodeHostPort(net.JoinHostPort(c.base.Hostname(), port))
	if err != nil {
		return nil, fmt.Errorf("upstream.url: %w", err)
	}
	c.pool = &pool{scheme: c.base.Scheme, address: address, limit: affordable(c.cfg.Connections), idleLife: briefIdleLife}
	c.pool.room.L = &c.pool.mu
	if c.cfg.Deduplicates {
		c.pool.idleLife = idleLife
	}
	c.credentials, err = credentials.OfConnector(c.cfg).Follow(log, func(client *credentials.Client) {
		c.pool.renew(c.newTransport(client.TLS))
	})
	if err != nil {
		return nil, err
	}
	if c.pool.limit < c.cfg.Connections {
		log.Warn().Int("connections", c.pool.limit).Msg("the limit on open files allows fewer than connector.connections")
	}
	return c, nil
}

func (c *HTTP) newTransport(secure *tls.Config) *http.Transport {
	return &http.Transport{ // With no Proxy, the environment's is not used.
		DialContext:        dialSocket,
		TLSClientConfig:    secure,
		ForceAttemptHTTP2:  true,
		DisableCompression: true,
		// This is far more than an envelope takes, since HTTP/2 may end a shared
		// connection over headers that exceed it.
		MaxResponseHeaderBytes: wire.MaxBody,
		// Pings find a dead connection before more requests are lost on it.
		HTTP2: &http.HTTP2Config{SendPingTimeout: c.cfg.Timeout, PingTimeout: c.cfg.Timeout},
	}
}

// Count adds the connector's counters to a status.
func (c *HTTP) Count(counters map[string]uint64) {
	counters["connector_retries"], counters["connector_given_up"] = c.retries.Load(), c.givenUp.Load()
}

// Close closes the connections that are idle, and stops following the files.
func (c *HTTP) Close() {
	c.credentials.Close()
	c.pool.closeIdle()
}
