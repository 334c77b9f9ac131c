package understudytest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/report"
)

// Primary returns the name of the node that is primary: "a", "b" or, in a quorum, "c".
func (c *Cluster) Primary() string {
	if c.t != nil {
		c.t.Helper()
	}
	primary, err := c.settle()
	c.check("find the primary", err)
	return primary
}

// KillPrimary ends the primary as kill -9 would. Once another node has taken over, it
// starts the dead one again, and returns when that is ready to take over in its turn.
// A Connector's calls on the dead node have their context cancelled, and are awaited.
func (c *Cluster) KillPrimary() {
	if c.t != nil {
		c.t.Helper()
	}
	c.check("kill the primary", c.killPrimary())
}

func (c *Cluster) killPrimary() error {
	name, err := c.settle()
	if err != nil {
		return err
	}
	p := c.members[name]
	delete(c.members, name)
	p.kill()
	if err := p.await(); err != nil {
		return err
	}
	if _, err := c.settle(); err != nil {
		return err
	}
	c.startNode(name)
	_, err = c.settle()
	return err
}

// Switchover does what "understudy switchover" does: the primary hands its role over.
func (c *Cluster) Switchover() {
	if c.t != nil {
		c.t.Helper()
	}
	before := c.Primary()
	c.check("switch over", c.retry(func(ctx context.Context) error {
		primary, err := c.survey(ctx)
		if err != nil || primary != before {
			return err
		}
		_, err = c.operator.Ask(ctx, before, admin.Request{Op: admin.OpSwitchover})
		return cmp.Or(err, fmt.Errorf("%s is still primary", before))
	}))
}

// KillUpstream ends the upstream as kill -9 would, and leaves it down. The handler's
// calls have their context cancelled, and are awaited; their answers go nowhere.
func (c *Cluster) KillUpstream() {
	if c.t != nil {
		c.t.Helper()
	}
	c.check("kill the upstream", c.killUpstream())
}

func (c *Cluster) killUpstream() error {
	p := c.upstream
	switch {
	case !c.cfg.Upstream.IsProcess():
		return errors.New("a cluster with a connector or a service has no upstream")
	case p == nil:
		return nil
	}
	failure := p.failure()
	c.upstream = nil
	p.kill()
	return errors.Join(failure, p.await())
}

// RestartUpstream is [Cluster.KillUpstream], if one runs, and then starts another
// and waits until it serves.
//
// With a journal, streams go on, and requests that had started come again as
// Redelivered. Without one, a pair's streams end, and their requests in flight are unknown.
func (c *Cluster) RestartUpstream() {
	if c.t != nil {
		c.t.Helper()
	}
	err := c.killUpstream()
	if err == nil {
		c.startUpstream()
		_, err = c.settle()
	}
	c.check("restart the upstream", err)
}

// Set does what "understudy settings set" does, with keys such as "halt" or
// "app.banned". Requests that are sent after it returns meet the new value.
func (c *Cluster) Set(key, value string) {
	if c.t != nil {
		c.t.Helper()
	}
	c.check("set "+key, settings.Check(key, value))
	c.check("set "+key, c.write(func(ctx context.Context, via string) error { return c.operator.Set(ctx, via, key, value) }))
}

// Delete is [Cluster.Set] for removing a setting.
func (c *Cluster) Delete(key string) {
	if c.t != nil {
		c.t.Helper()
	}
	c.check("delete "+key, settings.CheckKey(key))
	c.check("delete "+key, c.write(func(ctx context.Context, via string) error { return c.operator.Delete(ctx, via, key) }))
}

// write goes through the primary, which then obeys the setting before it confirms it.
func (c *Cluster) write(write func(ctx context.Context, via string) error) error {
	return c.retry(func(ctx context.Context) error {
		primary, err := c.survey(ctx)
		if err != nil {
			return err
		}
		return write(ctx, primary)
	})
}

// settle waits until survey finds nothing amiss.
func (c *Cluster) settle() (primary string, err error) {
	err = c.retry(func(ctx context.Context) (err error) {
		primary, err = c.survey(ctx)
		return err
	})
	return primary, err
}

// survey returns the primary, if there is just one and every other node that runs
// could take over from it.
func (c *Cluster) survey(ctx context.Context) (primary string, err error) {
	// After a restart, the nodes may not have missed the last upstream yet.
	if c.upstream != nil && !c.upstream.link.HasSent() {
		return "", errors.New("the upstream has not begun to serve")
	}
	for _, n := range c.cfg.Nodes {
		if c.members[n.Name] == nil {
			continue
		}
		reply, err := c.operator.Ask(ctx, n.Name, admin.Request{Op: admin.OpStatus})
		if err != nil {
			return "", err
		}
		switch s := reply.Status; {
		case s.Role == report.Starting || s.Quorum == nil && s.Following == nil || s.Quorum != nil && s.Quorum.Standing != report.Voter:
			return "", fmt.Errorf("node %s is still starting", n.Name)
		case !s.Upstream && (c.upstream != nil || !c.cfg.Upstream.IsProcess()):
			return "", fmt.Errorf("node %s cannot reach the upstream", n.Name)
		case s.Role == report.Primary && primary != "":
			return "", fmt.Errorf("both %s and %s are primary", primary, n.Name)
		case s.Role == report.Primary:
			primary = n.Name
		}
	}
	if primary == "" {
		return "", errors.New("no node is primary")
	}
	return primary, nil
}

// retry gives up when its patience ends, or when a process has failed.
func (c *Cluster) retry(try func(context.Context) error) error {
	// An attempt is cut short now and then, in case the process that it asks has failed.
	const longestTry = 5 * time.Second
	for end := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		if err := c.failure(); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(context.Background(), longestTry)
		err := try(ctx)
		cancel()
		if err == nil || time.Now().After(end) {
			return err
		}
	}
}
