package node

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/daemon"
	"github.com/understudy-ha/understudy/internal/driver/disk"
	"github.com/understudy-ha/understudy/internal/driver/loop"
	"github.com/understudy-ha/understudy/internal/driver/workers"
	httpconnector "github.com/understudy-ha/understudy/internal/httpgw/connector"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/assembly"
	"github.com/understudy-ha/understudy/internal/machine/facts"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// ownFinishing is how long a user's connector may go on with a call after its node
// has lost the role. The one for HTTP has connector.retry_for.
const ownFinishing = time.Minute

// A connector calls the outside server, and journals the facts about its calls. A
// node whose upstream speaks the protocol has a nil one.
type connector struct {
	handler   workers.Handler
	http      *httpconnector.HTTP // It is nil if the handler is the user's.
	fix       *fixSession         // It takes the place of the handler if the upstream is a FIX venue.
	pipelined bool
	finishing time.Duration
	log       zerolog.Logger

	loop     *loop.Loop
	calls    callTaker
	stops    func(terminal string, stream wire.StreamID, seq wire.Seq) bool
	machines *assembly.Pair // It is nil in a quorum, whose log has the facts.
	server   *workers.Server
	journal  *disk.Journal

	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
	tenure  atomic.Pointer[tenure]
	serving bool // The loop's lock guards it.
}

// A callTaker is the machine that takes the ends of calls.
type callTaker interface {
	Answer(s *receiver.Stream, seq wire.Seq, kind wire.AnswerKind, body []byte)
	AnswerRepeatable(s *receiver.Stream, seq wire.Seq, kind wire.AnswerKind, body []byte)
	Yielding(s *receiver.Stream) bool
	GiveBack(s *receiver.Stream, seq wire.Seq, neverLeft bool)
}

// A tenure is one stretch of time as primary.
type tenure struct {
	over   chan struct{}   // It is closed when the node loses the role, or begins to stop.
	calls  context.Context // It ends once the calls have had their time to finish after that.
	cancel context.CancelFunc
}

// newConnector chooses the connector: the user's, if it is valid, or the one for FIX or HTTP.
func newConnector(cfg *config.Config, opts *Options) (c *connector, err error) {
	handler, log := workers.Handler(opts.Connector), opts.Logger
	c = &connector{handler: handler, pipelined: opts.Pipeline, finishing: ownFinishing, log: log}
	switch u := cfg.Upstream; {
	case u.URL == nil && handler.Valid():
		return nil, errors.New(`this node has a connector, but the file has upstream.address: replace it with upstream.url, such as "tcp://host:port"`)
	case opts.Pipeline && (!handler.Valid() || handler.OneAtATime()):
		return nil, errors.New("node.Options.Pipeline needs a Connector that does not wait for each answer")
	case u.URL == nil:
		return nil, nil
	case handler.Valid():
	case u.IsFIX():
		c.fix, err = newFIXSession(cfg, log)
		if err != nil {
			return nil, err
		}
	case !u.IsHTTP():
		return nil, fmt.Errorf("upstream.url: this program has no connector for %q: use http, https, fix or fixs, or a node program that has one", u.URL.Scheme)
	default:
		c.http, err = httpconnector.New(cfg, log)
		if err != nil {
			return nil, err
		}
		c.handler, c.finishing = c.httpHandler().WithCheck(c.http.Check), cfg.Connector.RetryFor
	}
	c.life, c.end = context.WithCancel(context.Background())
	c.beginTenure()
	return c, nil
}

// on returns the connector as the assembly takes it, for a node that l drives.
func (c *connector) on(l *loop.Loop) *assembly.Connector {
	if c == nil {
		return nil
	}
	c.loop = l
	if c.fix != nil {
		return c.fix.on(l)
	}
	return &assembly.Connector{
		Connector: c.options(),
		Serve: func(m *receiver.Connector) machine.Machine {
			c.calls, c.stops = m, m.Stops
			return c.serve(m.Machine)
		},
	}
}

// inQuorum returns the machine that dispatches the calls of a quorum's node that l drives.
func (c *connector) inQuorum(l *loop.Loop) *receiver.Caller {
	if c == nil {
		return nil
	}
	caller := receiver.NewCaller(l.Env, c.options(), c.finishing)
	c.loop, c.calls = l, caller
	c.stops = func(terminal string, stream wire.StreamID, seq wire.Seq) bool {
		return caller.Stops(terminal, stream, seq)
	}
	c.serve(caller.Machine)
	return caller
}

func (c *connector) options() receiver.ConnectorOptions {
	return receiver.ConnectorOptions{PureRejections: c.http != nil, JudgesRepeats: c.http != nil, Pipelined: c.pipelined}
}

func (c *connector) serve(m *receiver.Machine) *workers.Server {
	handler := c.handler.WithContext(func() context.Context { return c.tenure.Load().calls })
	c.server = workers.New(memberLoop{c.loop}, m, workers.Options{Handler: handler, Abrupt: true, Logger: c.log})
	return c.server
}

func (c *connector) startWorkers() {
	if c != nil && c.server != nil {
		c.running.Go(func() { c.server.Run(c.life) })
	}
}

// afterQuorum follows each turn of a quorum's node, and returns when it needs the next.
func (c *connector) afterQuorum(now mono.Time, serving bool) mono.Time {
	if c == nil {
		return mono.Never
	}
	c.followRole(serving)
	return c.server.Advance(now)
}

// start restores the facts, and starts the workers.
func (c *connector) start(machines *assembly.Pair) error {
	if c == nil {
		return nil
	}
	c.machines = machines
	open := func() (journal.Dir, error) {
		return daemon.OpenState(machines.Member.Config, machines.Member.Name, "facts")
	}
	dir, err := open()
	if err != nil {
		return err
	}
	store := machines.Embedded.Facts
	c.journal, err = disk.OpenReplica(dir, open, disk.Options{Format: facts.JournalOptions, Restore: disk.Replay(store.Restore), Batch: &store.Batch, Wake: c.loop.Kick})
	if err != nil {
		return fmt.Errorf("cannot read the idempotency keys: %w; if the other node is well, move %s away and this one will copy its keys", err, dir.Path())
	}
	c.startWorkers()
	c.running.Go(c.logFailure)
	return nil
}

func (c *connector) logFailure() {
	select {
	case <-c.journal.Failed():
		c.log.Error().Err(c.journal.Err()).Msg("idempotency keys can no longer be stored here; they are still obeyed. Mend the disk and restart this node")
	case <-c.life.Done():
	}
}

// advance advances the node, with the journal's duties around it.
func (c *connector) advance(now mono.Time, node func(mono.Time) mono.Time) mono.Time {
	if c == nil {
		return node(now)
	}
	c.machines.Embedded.Facts.Durable(c.journal.Durable())
	next := node(now)
	due, askAt := c.machines.Embedded.Facts.Due(now)
	if due {
		c.journal.Submit()
	}
	c.fix.afterAdvance()
	c.followRole(c.machines.Embedded.Serving())
	return min(next, askAt)
}

// followRole gives the calls of a tenure that has ended their time to finish.
func (c *connector) followRole(serving bool) {
	if c.serving && !serving {
		over := c.tenure.Load()
		close(over.over)
		time.AfterFunc(c.finishing, over.cancel)
	}
	if serving && !c.serving && c.tenure.Load().isOver() {
		c.beginTenure()
	}
	c.serving = serving
}

func (c *connector) beginTenure() {
	t := &tenure{over: make(chan struct{})}
	t.calls, t.cancel = context.WithCancel(c.life)
	c.tenure.Store(t)
}

func (t *tenure) isOver() bool {
	select {
	case <-t.over:
		return true
	default:
		return false
	}
}

// stopTime is how much longer a stop may take for the connector's sake: for its
// calls, and then for its facts to reach the other node.
func (c *connector) stopTime() time.Duration {
	if c == nil {
		return 0
	}
	return c.finishing + 10*time.Second
}

// close ends the calls that are still under way. The loop must have stopped.
func (c *connector) close() {
	if c == nil {
		return
	}
	c.end()
	c.running.Wait()
	c.fix.close()
	if c.http != nil {
		c.http.Close()
	}
	if c.journal == nil {
		return
	}
	c.loop.Lock()
	defer c.loop.Unlock()
	if err := c.journal.Close(); err != nil {
		c.log.Error().Err(err).Msg("closing the journal of idempotency keys")
	}
}

func (c *connector) describe(s *report.Member) {
	if c == nil {
		return
	}
	addAtShare(s.Node, c.machines.Embedded.Connector.AtShare())
	s.IdempotencyKeys = describeKeys(c.machines.Embedded.Connector.Keys())
	if err := c.journal.Err(); err != nil {
		s.IdempotencyKeys.Error = err.Error()
	}
	c.fix.describe(s)
	c.count(s.Counters)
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
