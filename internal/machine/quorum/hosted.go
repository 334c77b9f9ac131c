package quorum

import (
	"slices"

	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/machine/replica"
	"github.com/understudy-ha/understudy/internal/wire"
)

// hosted is the handler for a service. Every node runs each request as it is committed,
// so the leader has nothing to dispatch, and no outcome goes into the log.
type hosted struct{}

func (hosted) kind() backendKind            { return inService }
func (hosted) start()                       {}
func (hosted) tend(*replay)                 {}
func (hosted) fault() string                { return "" }
func (hosted) onMessage([]byte) bool        { return false }
func (hosted) idle() bool                   { return true }
func (hosted) finishing() bool              { return false }
func (hosted) lead(d *toReplica) dispatcher { return toService{d} }

func (hosted) onRun(r *replica.Replica, s *receiver.Stream, o *op) {
	items := wire.Read(o.data)
	for seq := o.seq; seq <= o.last; seq++ {
		r.Give(s, seq, items.Bytes(wire.MaxItem))
	}
	r.Run(s)
}

type toService struct{ d *toReplica }

func (t toService) takes(s *leaderStream) bool { return t.d.replay.replica.HasRoom(s.serving) }
func (toService) onProposed(*leaderStream)     {}
func (toService) dispatch(*leaderStream)       {}
func (toService) mayEnd(*leaderStream) bool    { return true }
func (toService) end(*leaderStream)            {}
func (toService) close()                       {}

// onRetry accepts the request once more, since that is what runs it.
func (t toService) onRetry(s *leaderStream, head, body []byte) {
	t.d.addItems(s, s.last, s.last, false, wire.AppendBytes(nil, slices.Concat(head, body)))
}
