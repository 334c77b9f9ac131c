package node

import (
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/driver/daemon"
	"github.com/understudy-ha/understudy/internal/driver/wiretap"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A quorum's traffic is unicast, so its primary records it for `understudy tap`. The other
// nodes record nothing, or the notices that go to every node would show more than once.

func (n *quorumNode) Receive(now mono.Time, d *wire.Datagram) {
	if n.taps.Active() && n.machine.Primary() && d.Audience != wire.Control {
		n.taps.Received(d)
	}
	n.shell.Receive(now, d)
}

func (n *quorumNode) recordResponses(now mono.Time) {
	if !n.taps.Active() {
		return
	}
	var responses []wire.Packet
	if n.machine.Primary() {
		responses = n.loop.Env.Out.Packets(wire.Responses)
	}
	n.taps.EndTurn(now, n.self.Address, responses)
}

func (n *quorumNode) tapCommand(args *admin.TapArgs) (page admin.TapPage, err error) {
	if args == nil {
		return page, daemon.UnknownCommand(admin.OpTap)
	}
	if args.End {
		n.taps.End(args.ID)
		return page, nil
	}
	if n.machine.Primary() {
		_, page.Epoch = n.machine.Applied()
	}
	fetched, err := n.taps.Fetch(mono.Now(), args.ID, wiretap.Filter{Groups: args.Groups, Terminal: args.Terminal}, pageBytes)
	page.Number, page.Datagrams, page.Missed = fetched.Number, fetched.Datagrams, fetched.Missed
	return page, err
}
