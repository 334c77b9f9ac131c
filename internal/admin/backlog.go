package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// These ops are about a quorum's backlog and dead letters. Each may be repeated.
const (
	OpBacklog     Op = "backlog"      // It lists the streams after Request.
	OpRead        Op = "read"         // It returns Request's bytes from Offset on.
	OpSetAside    Op = "set_aside"    // It makes Request a dead letter.
	OpDeadLetters Op = "dead_letters" // It lists the dead letters from First to Last.
	OpRetry       Op = "retry"        // It retries First, if that still has so many Retries.
	OpDiscard     Op = "discard"      // It discards the dead letters from First to Last.
)

// BacklogArgs are the arguments of those ops.
type BacklogArgs struct {
	Request report.RequestID `json:"request,omitzero"`
	Offset  uint32           `json:"offset,omitempty"`
	First   uint64           `json:"first,omitempty"`
	Last    uint64           `json:"last,omitempty"`
	Retries uint64           `json:"retries,omitempty"`
}

// A BacklogReply answers one of those ops.
type BacklogReply struct {
	Streams []report.BacklogEntry `json:"streams,omitempty"`
	Letters []report.DeadLetter   `json:"letters,omitempty"`
	Bytes   []byte                `json:"bytes,omitempty"`
	More    bool                  `json:"more,omitempty"` // The rest did not fit.
	Number  uint64                `json:"number,omitempty"`
}

// askPrimary repeats an op until a primary has carried it out.
func (c *Client) askPrimary(ctx context.Context, op Op, args BacklogArgs) (BacklogReply, error) {
	if c.mode.noBacklog != nil {
		return BacklogReply{}, c.mode.noBacklog
	}
	return c.repeatToPrimary(ctx, Request{Op: op, Backlog: args})
}

func (c *Client) repeatToPrimary(ctx context.Context, request Request) (BacklogReply, error) {
	why, end := c.mode.noPrimary, time.Now().Add(changeTimeout)
	for ctx.Err() == nil && time.Now().Before(end) {
		answers, err := c.survey(ctx, hasPrimary)
		if err != nil {
			return BacklogReply{}, err
		}
		if primary := primaryOf(answers); primary != nil {
			reply, err := c.askOnce(ctx, primary.Name, request)
			if !errors.Is(err, ErrBusy) && !errors.Is(err, ErrNoAnswer) {
				return reply.Backlog, err
			}
			why = fmt.Errorf("%s has not confirmed it, and may still carry it out; see `status`", primary.Name)
		}
		time.Sleep(askEvery / 4)
	}
	if ctx.Err() != nil {
		why = context.Cause(ctx)
	}
	return BacklogReply{}, why
}

// Backlog returns the streams that have unanswered requests.
func (c *Client) Backlog(ctx context.Context) ([]report.BacklogEntry, error) {
	all, args := []report.BacklogEntry{}, BacklogArgs{}
	for {
		reply, err := c.askPrimary(ctx, OpBacklog, args)
		all = append(all, reply.Streams...)
		if !reply.More {
			return all, err
		}
		args.Request = all[len(all)-1].First
	}
}

// DeadLetters returns those with the numbers from first to last, in order.
func (c *Client) DeadLetters(ctx context.Context, first, last uint64) ([]report.DeadLetter, error) {
	all := []report.DeadLetter{}
	for {
		reply, err := c.askPrimary(ctx, OpDeadLetters, BacklogArgs{First: first, Last: last})
		all = append(all, reply.Letters...)
		if !reply.More {
			return all, err
		}
		first = all[len(all)-1].Number + 1
	}
}

// Content returns a request of the backlog or of the dead letters.
func (c *Client) Content(ctx context.Context, id report.RequestID) (report.Content, error) {
	var item []byte
	for more := true; more; {
		reply, err := c.askPrimary(ctx, OpRead, BacklogArgs{Request: id, Offset: uint32(len(item))})
		if err != nil {
			return report.Content{}, err
		}
		item, more = append(item, reply.Bytes...), reply.More
	}
	var q wire.Request
	if !q.Decode(item) {
		return report.Content{}, fmt.Errorf("this release cannot read request %s", id)
	}
	content := report.Content{Key: string(q.Key), Head: string(q.Head), Body: q.Body}
	if q.Deadline != 0 {
		content.Deadline = time.Unix(0, q.Deadline).UTC()
	}
	return content, nil
}

// SetAside moves a request from the backlog to the dead letters, and returns its number there.
func (c *Client) SetAside(ctx context.Context, id report.RequestID) (uint64, error) {
	reply, err := c.askPrimary(ctx, OpSetAside, BacklogArgs{Request: id})
	return reply.Number, err
}

// Retry delivers a dead letter again, and waits a while for its outcome. It returns
// the letter as it then is, or nil if it is gone.
func (c *Client) Retry(ctx context.Context, letter report.DeadLetter) (*report.DeadLetter, error) {
	if _, err := c.askPrimary(ctx, OpRetry, BacklogArgs{First: letter.Number, Retries: letter.Retries}); err != nil {
		return nil, err
	}
	end := time.Now().Add(changeTimeout)
	for {
		now, err := c.DeadLetters(ctx, letter.Number, letter.Number)
		switch {
		case err != nil:
			return nil, fmt.Errorf("it is back in the backlog, but its outcome is not known: %w", err)
		case len(now) == 0:
			return nil, nil
		case !now[0].Retrying || time.Now().After(end):
			return &now[0], nil
		}
		time.Sleep(askEvery / 4)
	}
}

// Discard drops the dead letters with the numbers from first to last, except those that are being retried.
func (c *Client) Discard(ctx context.Context, first, last uint64) error {
	_, err := c.askPrimary(ctx, OpDiscard, BacklogArgs{First: first, Last: last})
	return err
}

func judgeBacklog(c *report.Cluster, q *report.Quorum) {
	if q.Full {
		c.Problems = append(c.Problems, "the backlog is full, and new requests wait")
	}
	if q.DeadLetters >= q.DeadLetterLimit && q.DeadLetters > 0 {
		c.Problems = append(c.Problems, "the dead letters are full, and a hand-over waits at its next failure: use `dead-letters retry` or `discard`")
	}
	if s := q.Suspect; s != nil {
		c.Problems = append(c.Problems, fmt.Sprintf("the upstream has restarted %d times with request %s in flight: see `backlog show`, and use `backlog set-aside`", s.Crashes, s.First))
	}
}
