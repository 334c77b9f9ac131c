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
	var last time.Duration // The previous outcome came then.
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
		var settled int
		l.copied = false
		for rest := withoutEvents(space[:n]); len(rest) > 0; {
			if b.count == 0 {
				select {
				case b = <-l.batches:
				case <-ctx.Done():
					return ctx.Err()
				}
				if ordered {
					rest, err = l.awaitTurn(ctx, rest, space)
					if err != nil {
						return err
					}
					now = r.now()
				}
			}
			part := rest[:min(b.count, len(rest))]
			rest, settled = rest[len(part):], settled+len(part)
			r.tally.settle(part, now, now-b.dueAt, r.offset(1), now-max(last, b.sentAt))
			// With nothing more at hand, print now: the next outcome may be far off.
			if err := r.output.print(b.line, part, len(rest) == 0 || ordered); err != nil {
				return fmt.Errorf("print the replies: %w", err)
			}
			last = now
			b.line += uint64(len(part))
			b.dueAt += r.offset(uint64(len(part)))
			b.count -= len(part)
			if b.count == 0 && ordered {
				l.next.turn <- struct{}{}
			}
		}
		l.inFlight.Add(-int64(settled))
		r.sendAtOnce(ctx, l)
		if int(l.inFlight.Load()) == r.Terminal.Window {
			continue
		}
		select {
		case l.room <- struct{}{}:
		default:
		}
	}
}

func withoutEvents(results []terminal.Result) []terminal.Result {
	return slices.DeleteFunc(results, func(r terminal.Result) bool { return r.Kind == terminal.Event })
}

// awaitTurn waits for the turn to print, and returns the outcomes in hand and
// those that came meanwhile. It goes on receiving because only that acknowledges:
// if the lanes that wait kept their replies in the cluster's queues, there might
// be no room left for the one reply that they are all waiting for.
func (l *lane) awaitTurn(ctx context.Context, inHand, space []terminal.Result) ([]terminal.Result, error) {
	select {
	case <-l.turn:
		return inHand, nil
	default:
	}
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		select {
		case <-l.turn:
			stop()
		case <-ctx.Done():
		}
	}()
	// Those that an earlier wait left over are copies already.
	if !l.copied {
		inHand, l.copied = appendCopies(nil, inHand), true
	}
	for {
		n, err := l.Recv(waiting, space)
		if err != nil { // A stream that has failed says so again at the next Recv.
			<-waiting.Done()
			return inHand, ctx.Err()
		}
		inHand = appendCopies(inHand, withoutEvents(space[:n]))
	}
}

func appendCopies(to, results []terminal.Result) []terminal.Result {
	for _, res := range results {
		res.Body = bytes.Clone(res.Body)
		to = append(to, res)
	}
	return to
}

// output prints outcomes.
type output struct {
	mu      sync.Mutex
	busy    atomic.Bool   // It is set while a write may be blocking.
	replies *bufio.Writer // It is nil if replies are dropped.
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
		if res.Kind == terminal.Rejected || res.Kind == terminal.Unknown {
			fmt.Fprintf(o.notes, "line %d: %s: %q\n", line+uint64(i), res.Kind, res.Body)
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
