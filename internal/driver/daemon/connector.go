package daemon

import (
	"context"
	"errors"
	"fmt"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/loop"
	"github.com/understudy-ha/understudy/internal/driver/workers"
	"github.com/understudy-ha/understudy/internal/httpgw/connector"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/embedded"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
)

// A connection runs a node's connector, with a server for each tenure. A nil one
// is that of a node whose upstream speaks the protocol.
type connection struct {
	handler workers.Handler
	http    *connector.HTTP // Nil if the handler is the user's.
	log     zerolog.Logger

	// Guarded by the loop's lock.
	cancel context.CancelFunc
	ended  chan struct{} // Closed once the latest server's calls have returned.
}

// connect chooses the connector: the user's, if it is valid, or the one for HTTP.
func connect(cfg *config.Config, handler workers.Handler, log zerolog.Logger) (c *connection, err error) {
	c = &connection{handler: handler, log: log, cancel: func() {}, ended: make(chan struct{})}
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
	c.http, err = connector.New(cfg, log)
	if err != nil {
		return nil, err
	}
	c.handler = c.http.Handler()
	return c, nil
}

// embed returns the machine to drive in place of node.
func (c *connection) embed(l *loop.Loop, node embedded.Node, adopt bool) machine.Machine {
	if c == nil {
		return node
	}
	return embedded.New(l.Env, node, embedded.Options{
		Connector: receiver.Connector{Adopt: adopt, PureRejections: c.http != nil},
		Serve: func(m *receiver.Machine) machine.Machine {
			c.cancel()
			if node.Epoch() == 0 {
				return m
			}
			return c.serve(workers.New(memberLoop{l}, m, workers.Options{Handler: c.handler, Abrupt: true, Logger: c.log}))
		},
	})
}

// serve starts a server once the last has stopped, so that a handler never has
// more callers than it asked for.
func (c *connection) serve(s *workers.Server) *workers.Server {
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
func (c *connection) close() {
	if c == nil {
		return
	}
	c.cancel()
	<-c.ended
	if c.http != nil {
		c.http.Close()
	}
}

func (c *connection) count(counters map[string]uint64) {
	if c != nil && c.http != nil {
		c.http.Count(counters)
	}
}

// memberLoop leaves all sending to the loop's goroutine: a member's beats count
// only after its sockets are drained.
type memberLoop struct{ *loop.Loop }

func (l memberLoop) Flush() { l.Kick() }
