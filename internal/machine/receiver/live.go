package receiver

import (
	"slices"

	"github.com/understudy-ha/understudy/internal/wire"
)

// maxLive is more nodes than a cluster has. One that is pushed out by restarts
// of the others is back with its next probe.
const maxLive = 16

// liveNodes tells nodes from recordings of nodes. A recording can run nothing,
// but epochs start again when a whole cluster does, so the epoch in an old one
// could depose the primary.
//
// One challenge serves for a whole run, because the seal drops what this run has
// seen before.
type liveNodes struct {
	challenge wire.Challenge
	senders   []wire.Sender // These have echoed it, the newest first.
}

func (l *liveNodes) onEcho(from wire.Sender, echo wire.Challenge) {
	if echo == l.challenge && !slices.Contains(l.senders, from) {
		l.senders = slices.Insert(l.senders[:min(len(l.senders), maxLive-1)], 0, from)
	}
}

// admits lets anyone forward until the first node has echoed, so that a primary
// need not wait for a new upstream's challenge.
func (l *liveNodes) admits(from wire.Sender) bool {
	return len(l.senders) == 0 || slices.Contains(l.senders, from)
}
