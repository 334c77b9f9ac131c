package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/host"
	"github.com/understudy-ha/understudy/internal/driver/loop"
	"github.com/understudy-ha/understudy/internal/machine/member"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
)

// ErrNoAnswer means that nobody who was asked answered in time.
var ErrNoAnswer = errors.New("no answer")

const (
	askEvery   = 20 * time.Millisecond
	askTimeout = time.Second
)

// A Client asks the members of one cluster. It is safe for concurrent use.
type Client struct {
	loop  *loop.Loop
	stop  context.CancelFunc
	done  sync.WaitGroup
	asker asker
	mode  mode
}

// Dial joins the control group.
func Dial(cfg *config.Config) (*Client, error) {
	control := []wire.Audience{wire.Control}
	l, err := host.Of(cfg).NewLoop(loop.Options{Config: cfg, Hear: control, Send: control})
	if err != nil {
		return nil, err
	}
	c := &Client{loop: l, asker: asker{loop: l, echoes: map[string]wire.Challenge{}}}
	c.mode = c.chooseMode(cfg)
	var ctx context.Context
	ctx, c.stop = context.WithCancel(context.Background())
	c.done.Go(func() { l.Run(ctx, &c.asker) })
	return c, nil
}

// Close leaves the group.
func (c *Client) Close() error {
	c.stop()
	c.done.Wait()
	return nil
}

// Ask sends a request to one member until it answers or ctx ends. The member
// acts on it at most once. A refusal comes back as an error.
func (c *Client) Ask(ctx context.Context, name string, request Request) (reply Reply, err error) {
	body, err := request.encode()
	if err != nil {
		return reply, err
	}
	if len(body) > wire.MaxCommand {
		return reply, fmt.Errorf("the request takes %d bytes; the limit is %d", len(body), wire.MaxCommand)
	}
	q := &question{Command: wire.Command{Member: []byte(name), Body: body}, done: make(chan struct{})}
	c.loop.Lock()
	q.ID = c.loop.Env.Rand.Uint64()
	c.asker.open = append(c.asker.open, q)
	c.loop.Unlock()
	c.loop.Kick()

	select {
	case <-q.done:
	case <-ctx.Done():
		c.loop.Lock()
		c.asker.remove(q)
		c.loop.Unlock()
		return reply, c.noAnswer(name)
	}
	if err := json.Unmarshal(slices.Concat(q.parts...), &reply); err != nil {
		return reply, fmt.Errorf("%s's answer: %w", name, err)
	}
	switch reply.Error {
	case "":
		return reply, nil
	case ErrBusy.Error():
		return reply, ErrBusy
	}
	return reply, errors.New(reply.Error)
}

func (c *Client) noAnswer(who string) error {
	c.loop.Lock()
	stats := c.loop.Stats()
	c.loop.Unlock()
	cfg := c.loop.Env.Config
	if stats.Drops[seal.OtherVersion] > 0 {
		return fmt.Errorf("%w from %s: the cluster speaks another version of the wire than this program's %d; run one release on every host", ErrNoAnswer, who, wire.Version)
	}
	if stats.Drops[seal.UnknownKey] > 0 {
		return fmt.Errorf("%w from %s: the cluster's datagrams are sealed with another key than keys.control (%s)", ErrNoAnswer, who, cfg.Keys.Control)
	}
	return fmt.Errorf("%w from %s %s", ErrNoAnswer, who, c.mode.asked(stats.Interface))
}

type question struct {
	wire.Command
	askAt   mono.Time
	parts   [][]byte
	missing int
	done    chan struct{}
}

// asker is the client's machine.
type asker struct {
	loop   *loop.Loop
	open   []*question
	echoes map[string]wire.Challenge // It has each member's latest.
}

func (a *asker) remove(q *question) {
	a.open = slices.DeleteFunc(a.open, func(other *question) bool { return other == q })
}

func (a *asker) find(id uint64) *question {
	for _, q := range a.open {
		if q.ID == id {
			return q
		}
	}
	return nil
}

func (a *asker) Receive(now mono.Time, d *wire.Datagram) {
	for kind, body, ok := d.Records.Next(); ok; kind, body, ok = d.Records.Next() {
		var challenge wire.Command
		var answer wire.CommandReply
		switch {
		case kind == wire.KindChallenge && challenge.Decode(body):
			if q := a.find(challenge.ID); q != nil {
				a.echoes[string(q.Member)], q.askAt = challenge.Echo, now
			}
		case kind == wire.KindCommandReply && answer.Decode(body):
			if q := a.find(answer.ID); q != nil {
				a.onAnswer(q, &answer)
			}
		}
	}
}

func (a *asker) onAnswer(q *question, reply *wire.CommandReply) {
	if len(q.parts) != reply.Parts {
		q.parts, q.missing = make([][]byte, reply.Parts), reply.Parts
	}
	if q.parts[reply.Part] != nil {
		return
	}
	q.parts[reply.Part] = append([]byte{}, reply.Body...)
	q.missing--
	if q.missing == 0 {
		a.remove(q)
		close(q.done)
	}
}

func (a *asker) Advance(now mono.Time) mono.Time {
	next := mono.Never
	for _, q := range a.open {
		if now >= q.askAt {
			q.Echo, q.askAt = a.echoes[string(q.Member)], now.Add(askEvery)
			a.loop.Env.Send(member.ToMembers, wire.KindCommand, &q.Command)
		}
		next = min(next, q.askAt)
	}
	return next
}
