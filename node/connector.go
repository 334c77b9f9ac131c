package node

import (
	"context"
	"errors"
	"fmt"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/loop"
	"github.com/understudy-ha/understudy/internal/driver/workers"
	httpconnector "github.com/understudy-ha/understudy/internal/httpgw/connector"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/assembly"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
)

// A connector calls the outside server, with fresh workers for each tenure as
// primary. A node whose upstream speaks the protocol has a nil one.
type connector struct {
	handler workers.Handler
	http    *httpconnector.HTTP // Nil if the handler is the user's.
	log     zerolog.Logger

	// The loop's lock guards these.
	cancel context.CancelFunc
	ended  chan struct{} // It is closed once the latest server's calls have returned.
}

// newConnector chooses the connector: the user's, if it is valid, or the one for HTTP.
func newConnector(cfg *config.Config, handler workers.Handler, log zerolog.Logger) (c *connector, err error) {
	c = &connector{handler: handler, log: log, cancel: func() {}, ended: make(chan struct{})}
	close(c.ended)
	switch u := cfg.Upstream; {
	case u.URL == nil && handler.Valid():
		return nil, errors.New(`this node has a connector, but the file has upstream.address: replace it with upstream.url, such as "tcp://host:port"`)
	case u.URL == nil:
		return nil, nil
	case handler.Valid():
		return c, nil
	case !u.IsHTTP():
		return nil, fmt.Errorf("upstream.url: this program has no connector for %q: use http or https, or a node program that has one", u.URL.Scheme)
	}
	c.http, err = httpconnector.New(cfg, log)
	if err != nil {
		return nil, err
	}
	c.handler = c.http.Handler()
	return c, nil
}

// on returns the connector as the assembly takes it, for a node that l drives.
func (c *connector) on(l *loop.Loop) *assembly.Connector {
	if c == nil {
		return nil
	}
	return &assembly.Connector{
		PureRejections: c.http != nil,
		Serve: func(m *receiver.Machine, primary bool) machine.Machine {
			c.cancel()
			if !primary {
				return m
			}
			return c.serve(workers.New(memberLoop{l}, m, workers.Options{Handler: c.handler, Abrupt: true, Logger: c.log}))
		},
	}
}

// serve starts a server once the last has stopped, so that a handler never has
// more callers than it asked for.
func (c *connector) serve(s *workers.Server) *workers.Server {
	ctx, cancel := context.WithCancel(context.Background())
	last, ended := c.ended, make(chan struct{})
	c.cancel, c.ended = cancel, ended
	go func() {
		<-last
		s.Run(ctx)
		close(ended)
	}()
	return s
}

// close ends the calls under way. The loop must have stopped, so that their
// answers go nowhere and the next primary repeats them.
func (c *connector) close() {
	if c == nil {
		return
	}
	c.cancel()
	<-c.ended
	if c.http != nil {
		c.http.Close()
	}
}

func (c *connector) count(counters map[string]uint64) {
	if c != nil && c.http != nil {
		c.http.Count(counters)
	}
}

// memberLoop leaves all sending to the loop's goroutine: a member's beats count
// only after its sockets are drained.
type memberLoop struct{ *loop.Loop }

func (l memberLoop) Flush() { l.Kick() }
