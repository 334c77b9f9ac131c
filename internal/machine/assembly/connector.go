package assembly

import (
	"time"

	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/embedded"
	"github.com/understudy-ha/understudy/internal/machine/pair"
	"github.com/understudy-ha/understudy/internal/machine/relay"
	"github.com/understudy-ha/understudy/internal/mono"
)

// A Connector is the driver's side of a connector inside the node. A nil one
// stands for an upstream that speaks the protocol itself.
type Connector embedded.Options

func (c *Connector) relayOptions(processor relay.Processor) relay.Options {
	if c == nil {
		return relay.Options{Processor: processor, Policy: relay.ForUpstream{}}
	}
	if c.Process != nil {
		processor = c.Process(processor)
	}
	return relay.Options{Processor: processor, Policy: relay.ForConnector{Pipelined: c.Connector.Pipelined}}
}

// embed gives n its connector, if there is one, and returns the machine to drive.
func (c *Connector) embed(env machine.Env, n *Pair, now mono.Time, wall time.Time) machine.Machine {
	if c == nil {
		return n.Pair
	}
	n.Embedded = embedded.New(env, n.Pair, wall.Add(-time.Duration(now)), now, embedded.Options(*c))
	n.Core = withConnector{n.Pair, n.Embedded}
	return n.Embedded
}

// withConnector is the core of a node whose stop waits for its connector.
type withConnector struct {
	*pair.Machine
	embedded *embedded.Machine
}

func (c withConnector) Stop()         { c.embedded.Stop() }
func (c withConnector) Stopped() bool { return c.embedded.Stopped() }
