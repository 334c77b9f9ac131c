package relay

import (
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/share"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A Policy is how a relay treats the requests that it forwards. It follows from
// who settles them: use [ForUpstream] or [ForConnector].
type Policy interface {
	// limit returns the last request that may pass while those up to confirmed have outcomes.
	limit(confirmed, received wire.Seq) wire.Seq
	// served returns the most streams that are served at once under limits.streams.
	served(limit int) int
	// stop applies a halt or a block.
	stop(a *admission, reason []byte)
	// show returns the settings that the processor may read.
	show(*settings.Snapshot) *settings.Snapshot
}

// ForUpstream is the policy where one upstream settles every request. Whichever
// node's verdict reaches it first counts, so the nodes need not agree.
type ForUpstream struct{}

func (ForUpstream) limit(_, received wire.Seq) wire.Seq          { return received }
func (ForUpstream) served(limit int) int                         { return limit }
func (ForUpstream) stop(a *admission, reason []byte)             { a.reason = reason }
func (ForUpstream) show(s *settings.Snapshot) *settings.Snapshot { return s }

// ForConnector is the policy where each node calls the server itself. One node must
// never reject what the other sends, so a halt or a block only holds requests back,
// and the processor sees no settings. A stream's requests pass one at a time, as a
// connector runs them, so that the rest stay within reach of a halt.
type ForConnector struct {
	// Pipelined lets them all pass. The connector must then ask [Relay.Stops] before it sends one.
	Pipelined bool
}

func (p ForConnector) limit(confirmed, received wire.Seq) wire.Seq {
	if p.Pipelined {
		return received
	}
	return min(confirmed+1, received)
}

func (ForConnector) served(limit int) int                       { return share.InPair(limit) }
func (ForConnector) stop(a *admission, _ []byte)                { a.held = true }
func (ForConnector) show(*settings.Snapshot) *settings.Snapshot { return noSettings }
