package admin

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// OpTap fetches the datagrams that a quorum's node has recorded, and has it record more.
const OpTap Op = "tap"

const (
	// A follower has nothing to show, and is asked only so that it records from the moment that it leads.
	askFollowerEvery = 200 * time.Millisecond
	listMembersEvery = time.Second
)

// TapArgs are the arguments of OpTap.
type TapArgs struct {
	ID       uint64          `json:"id"` // It tells one tap from another.
	Groups   []wire.Audience `json:"groups"`
	Terminal string          `json:"terminal,omitempty"`
	End      bool            `json:"end,omitempty"` // The tap asks no more.
}

// A TapPage answers OpTap.
type TapPage struct {
	Node        string `json:"-"`
	Interrupted bool   `json:"-"` // A page was lost before this one, or the recording had ended.

	Number    uint64 `json:"number"`
	Epoch     uint64 `json:"epoch,omitempty"` // It is zero unless the node is primary.
	Datagrams []byte `json:"datagrams,omitempty"`
	Missed    uint64 `json:"missed,omitempty"` // So many more found no room, since the last page.
}

// Tap passes on the pages of a quorum's nodes, one at a time, until ctx ends or a node refuses.
func (c *Client) Tap(ctx context.Context, args TapArgs, each func(TapPage)) error {
	members, err := c.Members(ctx)
	if err != nil {
		return err
	}
	args.ID = rand.Uint64()
	outer := ctx
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var running sync.WaitGroup
	var mu sync.Mutex
	inTurn := func(p TapPage) {
		mu.Lock()
		defer mu.Unlock()
		each(p)
	}
	var asked []report.RosterEntry
	for ctx.Err() == nil {
		for _, m := range members {
			if !slices.ContainsFunc(asked, func(other report.RosterEntry) bool { return other.Name == m.Name }) {
				asked = append(asked, m)
				running.Go(func() { fail(c.tapNode(ctx, m.Name, args, inTurn)) })
			}
		}
		pause(ctx, listMembersEvery)
		members, _ = c.Members(ctx) // Without an answer, those that are known are still asked.
	}
	running.Wait()
	if outer.Err() != nil {
		return nil
	}
	return context.Cause(ctx)
}

// tapNode asks once a beat at most, since a node keeps each of its answers for a number of beats.
func (c *Client) tapNode(ctx context.Context, name string, args TapArgs, each func(TapPage)) error {
	defer c.endTap(name, args.ID)
	for last := uint64(0); ctx.Err() == nil; {
		reply, err := c.askOnce(ctx, name, Request{Op: OpTap, Tap: &args})
		if errors.Is(err, ErrNoAnswer) {
			continue
		}
		if err != nil {
			return err
		}
		page := reply.Tap
		page.Node, page.Interrupted = name, page.Number != last+1
		last = page.Number
		each(page)
		if page.Epoch != 0 || len(page.Datagrams) > 0 {
			pause(ctx, c.loop.Env.Config.Failover.Beat)
		} else {
			pause(ctx, askFollowerEvery)
		}
	}
	return nil
}

func (c *Client) endTap(name string, id uint64) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*askEvery)
	defer cancel()
	_, _ = c.Ask(ctx, name, Request{Op: OpTap, Tap: &TapArgs{ID: id, End: true}}) // Otherwise it soon ends by itself.
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
