package assembly

import (
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/embedded"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/machine/relay"
)

// A Connector is the driver's side of an upstream inside the node. A nil one
// stands for an upstream that speaks the protocol itself.
type Connector struct {
	// PureRejections is as in [receiver.Connector].
	PureRejections bool
	// Serve is given a fresh upstream at the start and for each change of the node's
	// epoch, with whether the node is now primary. It returns the machine to drive:
	// that one, or one around it. It should cancel the calls for the one before.
	Serve func(upstream *receiver.Machine, primary bool) machine.Machine
}

func (c *Connector) relayOptions(processor relay.Processor) relay.Options {
	if c == nil {
		return relay.Options{Processor: processor, Policy: relay.ForUpstream{}}
	}
	return relay.Options{Processor: processor, Policy: relay.ForConnector{}}
}

// embed returns the machine to drive in place of node.
func (c *Connector) embed(env machine.Env, node embedded.Node) machine.Machine {
	if c == nil {
		return node
	}
	return embedded.New(env, node, embedded.Options{
		Connector: receiver.Connector{Adopt: true, PureRejections: c.PureRejections},
		Serve:     func(m *receiver.Machine) machine.Machine { return c.Serve(m, node.Epoch() != 0) },
	})
}
