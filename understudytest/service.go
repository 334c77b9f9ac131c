package understudytest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/machine/quorum"
	"github.com/understudy-ha/understudy/service"
)

// forgetfulNode runs the service through its snapshots again and again.
const forgetfulNode = "c"

var errDiffers = errors.New("the service is not deterministic, or its snapshot leaves out some of its state: the nodes' outcomes differ")

// newService returns a node's copy of the service, if there is one.
func (c *Cluster) newService(node string) service.Service {
	if c.opts.Service == nil {
		return nil
	}
	s := c.opts.Service()
	if node != forgetfulNode {
		return s
	}
	f := &forgetful{Service: s, cluster: c}
	if _, ok := s.(service.TimerService); ok {
		return forgetfulWithTimers{f}
	}
	return f
}

// A forgetful service is replaced by a new one that knows only its snapshot: after each of
// its first calls, and then ever more seldom.
type forgetful struct {
	service.Service
	cluster       *Cluster
	calls, nextAt int
}

func (f *forgetful) Apply(env service.Env, r *service.Request, buf []byte) ([]byte, error) {
	defer f.forget()
	return f.Service.Apply(env, r, buf)
}

func (f *forgetful) OnClose(env service.Env, s service.Stream) {
	if closing, ok := f.Service.(service.CloseService); ok {
		defer f.forget()
		closing.OnClose(env, s)
	}
}

type forgetfulWithTimers struct{ *forgetful }

func (f forgetfulWithTimers) OnTimer(env service.Env, key string) {
	defer f.forget()
	f.Service.(service.TimerService).OnTimer(env, key)
}

func (f *forgetful) forget() {
	const gentleness = 32
	f.calls++
	if f.calls < f.nextAt {
		return
	}
	f.nextAt = f.calls + f.calls/gentleness
	var saved bytes.Buffer
	fresh := f.cluster.opts.Service()
	_, err := f.Snapshot().WriteTo(&saved)
	if err == nil {
		err = fresh.Restore(io.MultiReader(&saved)) // A node's reader is no buffer either.
	}
	if err != nil {
		f.cluster.snapshotFailure.CompareAndSwap(nil, new(fmt.Errorf("the service cannot restore its own snapshot: %w", err)))
		return
	}
	f.Service = fresh
}

// compareServices waits until every node has applied what any has, and has compared its outcomes.
func (c *Cluster) compareServices() error {
	if c.opts.Service == nil {
		return nil
	}
	var newest uint64
	var differs bool
	err := c.retry(func(ctx context.Context) (waiting error) {
		first := newest == 0
		for _, n := range c.cfg.Nodes {
			reply, err := c.operator.Ask(ctx, n.Name, admin.Request{Op: admin.OpStatus})
			if err != nil {
				return err
			}
			r := reply.Status.Quorum.Replica
			differs = differs || len(r.DiffersFrom) > 0
			if first {
				newest = max(newest, r.Applied)
			}
			if first || r.AgreedThrough < newest {
				waiting = fmt.Errorf("node %s has not compared its outcomes", n.Name)
			}
		}
		if differs {
			return nil
		}
		return waiting
	})
	if differs {
		return errDiffers
	}
	return err
}

// explain says what it means for a test that a node was outvoted.
func explain(err error) error {
	if errors.Is(err, quorum.ErrOutvoted) {
		return errDiffers
	}
	return err
}
