package sim

import (
	"github.com/understudy-ha/understudy/internal/machine/quorum"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/machine/relay"
	"github.com/understudy-ha/understudy/internal/machine/sender"
	"github.com/understudy-ha/understudy/queues"
)

// checkInvariants runs after each of a host's turns, so that a broken invariant
// shows where it arises and not as a stall much later.
func (h *host) checkInvariants() {
	w := h.w
	if w.garble != nil {
		return // A peer that lies can put a stream's cursors out of order.
	}
	h.party.audit(&w.audit)
	if err := w.audit.Finish(); err != nil {
		w.fail("%s broke an invariant: %v", h.name, err)
	}
}

func (t *terminalParty) audit(a *queues.Audit) {
	unclosed := make([]*sender.Stream, 0, 16)
	for _, u := range t.users {
		if u.stream != nil {
			unclosed = append(unclosed, u.stream)
		}
	}
	if r := t.resumer; r != nil {
		unclosed = append(unclosed, r.left...)
		if r.stream != nil {
			unclosed = append(unclosed, r.stream)
		}
	}
	for _, y := range t.till.tries {
		unclosed = append(unclosed, y.stream)
	}
	sender.Audit(a, t.machine, unclosed)
}

func (n *nodeParty) audit(a *queues.Audit) {
	relay.Audit(a, n.relay)
	if n.connector != nil {
		receiver.Audit(a, n.connector.Machine)
	}
	if n.fix != nil {
		receiver.Audit(a, n.mode.(*pairNode).assembly.Embedded.Connector.Machine)
	}
}

func (n *quorumNode) audit(a *queues.Audit) {
	n.nodeParty.audit(a)
	if n.quorum.Err() == nil { // A node that stops leaves its last turn unfinished.
		quorum.Audit(a, n.quorum)
	}
}

func (u *upstreamParty) audit(a *queues.Audit) { receiver.Audit(a, u.machine) }

// An arbiter has no data path.
func (*arbiterParty) audit(*queues.Audit) {}
