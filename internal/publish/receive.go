package publish

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/understudy-ha/understudy/terminal"
)

// receive settles a lane's requests until ctx ends or the stream fails.
func (r *run) receive(ctx context.Context, l *lane) error {
	space := make([]terminal.Result, min(r.Terminal.Window, max(64, 4096/len(r.lanes))))
	ordered := r.Replies != nil && len(r.lanes) > 1
	var b batch
	var last time.Duration // When the previous outcome came.
	for {
		n, err := l.Recv(ctx, space)
		now := r.now()
		if err != nil {
			if b.count == 0 && len(l.batches) > 0 {
				b = <-l.batches
			}
			if b.count > 0 {
				r.tally.waited(now - max(last, b.sentAt))
			}
			return err
		}
		outcomes := withoutEvents(space[:n])
		for rest := outcomes; len(rest) > 0; {
			if b.count == 0 {
				if b, err = l.nextBatch(ctx, ordered); err != nil {
					return err
				}
			}
			part := rest[:min(b.count, len(rest))]
			rest = rest[len(part):]
			r.tally.settle(part, now, now-b.dueAt, r.offset(1), now-max(last, b.sentAt))
			// With nothing more at hand, print now: the next outcome may be far off.
			if err := r.output.print(b.line, part, len(rest) == 0 || ordered); err != nil {
				return fmt.Errorf("print the replies: %w", err)
			}
			last = now
			b.line += uint64(len(part))
			b.dueAt += r.offset(uint64(len(part)))
			if b.count -= len(part); b.count == 0 && ordered {
				l.next.turn <- struct{}{}
			}
		}
		l.inFlight.Add(-int64(len(outcomes)))
		select {
		case l.room <- struct{}{}:
		default:
		}
	}
}

func withoutEvents(results []terminal.Result) []terminal.Result {
	return slices.DeleteFunc(results, func(r terminal.Result) bool { return r.Kind == terminal.Event })
}

// nextBatch takes the oldest batch and, if ordered, waits for the turn to print it.
func (l *lane) nextBatch(ctx context.Context, ordered bool) (b batch, err error) {
	select {
	case b = <-l.batches:
	case <-ctx.Done():
		return b, ctx.Err()
	}
	if !ordered {
		return b, nil
	}
	select {
	case <-l.turn:
		return b, nil
	case <-ctx.Done():
		return b, ctx.Err()
	}
}

// output prints outcomes.
type output struct {
	mu      sync.Mutex
	busy    atomic.Bool   // Whether a write may be blocking.
	replies *bufio.Writer // Nil if replies are dropped.
	notes   *bufio.Writer
}

func newOutput(replies, notes io.Writer) *output {
	o := &output{notes: bufio.NewWriter(notes)}
	if replies != nil {
		o.replies = bufio.NewWriterSize(replies, 256<<10)
	}
	return o
}

// print writes the outcomes of the lines from line on. A bufio.Writer keeps its
// first error, so only a flush is checked.
func (o *output) print(line uint64, outcomes []terminal.Result, flush bool) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.busy.Store(true)
	defer o.busy.Store(false)
	for i, res := range outcomes {
		reply := res.Body
		if res.Kind != terminal.Replied {
			outcome := "unknown"
			if res.Kind == terminal.Rejected {
				outcome = "rejected"
			}
			fmt.Fprintf(o.notes, "line %d: %s: %q\n", line+uint64(i), outcome, res.Body)
			reply = nil
		}
		if o.replies == nil {
			continue
		}
		if bytes.IndexByte(reply, '\n') >= 0 {
			reply = bytes.ReplaceAll(reply, []byte("\n"), []byte(`\n`))
		}
		_, _ = o.replies.Write(reply)
		_ = o.replies.WriteByte('\n')
	}
	if !flush {
		return nil
	}
	_ = o.notes.Flush() // A closed standard error is no reason to stop.
	if o.replies == nil {
		return nil
	}
	return o.replies.Flush()
}
