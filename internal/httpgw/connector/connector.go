// Package connector is the handler with which a node calls an HTTP(S) server.
// It repeats a request only if that is known to be harmless, and every attempt,
// from any node, carries the same Idempotency-Key.
package connector

import (
	"fmt"
	"net"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/net/http/httpguts"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/credentials"
	"github.com/understudy-ha/understudy/internal/httpgw/envelope"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// briefIdleLife is how long an unused connection is kept for a server that does
	// not deduplicate. A request that crosses the server's close of its connection is
	// unknown, so the connector closes first: servers wait a second or more.
	briefIdleLife = 750 * time.Millisecond
	idleLife      = time.Minute

	// maxResponseHead is far more than an envelope takes, since HTTP/2 may end a shared
	// connection over headers that exceed it.
	maxResponseHead = wire.MaxBody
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
	base := *cfg.Upstream.URL
	envelope.KeepEscapes(&base)
	c := &HTTP{base: &base, cfg: cfg.Connector, log: log.Sample(&zerolog.BurstSampler{Burst: 3, Period: 10 * time.Second})}
	port := c.base.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[c.base.Scheme]
	}
	address, err := httpguts.PunycodeHostPort(net.JoinHostPort(c.base.Hostname(), port))
	if err != nil {
		return nil, fmt.Errorf("upstream.url: %w", err)
	}
	c.pool = &pool{limit: affordable(c.cfg.Connections), idleLife: briefIdleLife}
	c.pool.room.L = &c.pool.mu
	if c.cfg.Deduplicates {
		c.pool.idleLife = idleLife
	}
	c.credentials, err = credentials.OfConnector(c.cfg).Follow(log, func(client *credentials.Client) {
		d := &dialer{address: address, pingAfter: c.cfg.Timeout}
		if c.base.Scheme == "https" {
			host, _, _ := net.SplitHostPort(address) // It has just been joined.
			d.secure = offering(client.TLS, host)
		}
		c.pool.renew(d)
	})
	if err != nil {
		return nil, err
	}
	if c.pool.limit < c.cfg.Connections {
		log.Warn().Int("connections", c.pool.limit).Msg("the limit on open files allows fewer than connector.connections")
	}
	return c, nil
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
