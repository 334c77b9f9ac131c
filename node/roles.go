package node

import (
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/hook"
	"github.com/understudy-ha/understudy/internal/report"
)

// A Role is what a node does at present.
type Role string

// The roles, with the names that the role-change hook is told.
const (
	Primary Role = "primary" // It forwards requests and returns their outcomes.
	Backup  Role = "backup"  // Another node does that, or none yet.
	Stopped Role = "stopped" // It has left the cluster.
)

// A RoleChange tells [Options.OnRole] of the node's new role.
type RoleChange struct {
	Role   Role
	Epoch  uint64 // It is the highest that the node has seen. It rises with each new primary.
	Reason string // It is for people, and its wording may change.
	Time   time.Time
}

// roleListeners are the operator's hook and the program's OnRole. Each has a queue
// of its own, so that neither waits for the other.
type roleListeners struct {
	name     string
	hook     *hook.Runner
	callback *hook.Queue
}

func (r *roleListeners) start(cfg *config.Config, opts Options) {
	r.name, r.hook = opts.Name, hook.Start(cfg, opts.Logger)
	if opts.OnRole != nil {
		r.callback = hook.NewQueue(func(e report.Event) {
			opts.OnRole(RoleChange{Role: Role(e.Role), Epoch: e.Epoch, Reason: e.Reason, Time: e.Time})
		})
	}
	// After a crash, a listener must undo what it did for the primary that was.
	r.tell(report.Event{Time: time.Now(), Member: r.name, Role: report.Backup, Reason: "the node started"})
}

func (r *roleListeners) tell(e report.Event) {
	r.hook.Tell(e)
	r.callback.Tell(e)
}

func (r *roleListeners) stop(epoch uint64) {
	e := report.Event{Time: time.Now(), Member: r.name, Role: hook.Stopped, Epoch: epoch, Reason: "the node stopped"}
	r.callback.Tell(e)
	r.hook.Stop(e)
	r.callback.Close(hook.CallbackPatience)
}
