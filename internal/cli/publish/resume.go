package publish

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/understudy-ha/understudy/terminal"
)

// A resumer delivers a batch on the stream that is named after its terminal. While the
// name exists, a batch is unfinished, and only its own input may go on. A run that ends
// well frees the name and leaves a note, by which later runs know the batch.
type resumer struct {
	Options
	client *terminal.Client
	source Source
	first  []byte // It is line 1.

	named *terminal.Stream
	// old is the stream on which the first release began this batch, if it did.
	old *terminal.Stream
	// known is the finished batch with which the input begins, if any.
	known match
}

func runResumed(ctx context.Context, client *terminal.Client, source Source, o Options) (Summary, error) {
	source, first, err := peek(source)
	if errors.Is(err, io.EOF) {
		return Summary{}, nil
	}
	if err != nil {
		return Summary{}, err
	}
	r := &resumer{Options: o, client: client, source: source, first: first}
	s, unread, err := r.takeUp(ctx)
	if err != nil {
		return Summary{}, fmt.Errorf("--resume: %w", err)
	}
	run := newRun([]stream{s}, r.source, o)
	run.skipped = s.lines
	if s.lines > 0 {
		fmt.Fprintf(o.Notes, "resuming after line %d\n", s.lines)
	}
	if err := run.printMissed(ctx, s, unread); err != nil {
		return Summary{}, err
	}
	summary, err := run.complete(ctx, client.Reachable)
	if err != nil {
		if r.known.end.lines > 0 && s.place() == r.known.end { // Nothing was sent, so no batch is unfinished.
			r.giveUp(ctx)
		}
		return summary, err
	}
	finished := note{first: xxhash.Sum64(first), end: s.place(), open: r.source.openEnd()}
	if err := r.finish(ctx, finished); err != nil {
		return summary, fmt.Errorf("--resume: every line was delivered, but the batch may still count as unfinished, so run it again: %w", err)
	}
	return summary, nil
}

// takeUp returns the stream to send on, with the source just after the lines that
// earlier runs delivered, and how many of their outcomes were missed.
func (r *resumer) takeUp(ctx context.Context) (s *resumable, unread uint64, err error) {
	var at terminal.Progress
	r.named, at, err = r.claim(ctx, "publish/"+r.client.Name())
	if err != nil {
		return nil, 0, err
	}
	if at.Next > 1 {
		s, err = r.skip(r.named, placeOf(at))
		return s, at.Unread, err
	}
	s, unread, err = r.begin(ctx)
	if err != nil {
		r.giveUp(ctx)
	}
	return s, unread, err
}

// giveUp frees a name on which nothing was sent. It renews a known batch's note, or a
// job that failed for a week would then send that batch again.
func (r *resumer) giveUp(ctx context.Context) {
	var text []byte
	if r.known.end.lines > 0 {
		text = r.toLeave(r.known.note)
	}
	_ = r.free(ctx, r.named, text) // If this fails, the next run takes the empty name over.
}

// toLeave returns the note's text, or nil if it has been left in this hour already. The
// upstream forgets a note after a week, so reruns must renew it. It also keeps only so
// many, so a copy from every rerun would push out those of other batches.
func (r *resumer) toLeave(n note) []byte {
	n.hour = uint64(time.Now().Unix() / int64(time.Hour/time.Second))
	text := n.encode()
	if slices.ContainsFunc(r.named.Notes(), func(left []byte) bool { return slices.Equal(left, text) }) {
		return nil
	}
	return text
}

// begin is takeUp when no batch is unfinished under the terminal's own name.
func (r *resumer) begin(ctx context.Context) (s *resumable, unread uint64, err error) {
	r.source, r.known, err = longestFinished(r.source, r.first, r.named.Notes())
	if err != nil {
		return nil, 0, err
	}
	if r.known.cutOff {
		return nil, 0, fmt.Errorf("the input of a finished batch of %q seems to have been cut off within line %d, which this input goes on with, so nothing was sent: "+
			"that line was delivered with only its first %d bytes, so check what it did, and then send only the lines after it; "+
			"if this is a new batch, give it another --name, which sends every line", r.client.Name(), r.known.end.lines, r.known.open.whole)
	}
	if r.known.end.lines > 0 {
		s, err = r.skip(r.named, r.known.end)
		return s, 0, err
	}
	// The first release named a batch after its first line, and never freed the name.
	old, at, err := r.claim(ctx, fmt.Sprintf("publish/%s/%016x", r.client.Name(), xxhash.Sum64(r.first)))
	switch {
	case errors.Is(err, terminal.ErrBusy) && errors.Is(err, terminal.ErrRejected): // Only a new name is refused so.
		return newResumable(r.named), 0, nil
	case err != nil:
		return nil, 0, err
	case at.Next == 1:
		return newResumable(r.named), 0, r.free(ctx, old, nil)
	}
	r.old = old
	s, err = r.skip(old, placeOf(at))
	return s, at.Unread, err
}

// skip reads the source up to a place, and fails unless it has the very lines that were delivered.
func (r *resumer) skip(on *terminal.Stream, done place) (*resumable, error) {
	s := newResumable(on)
	err := s.readTo(r.source, done.lines)
	if errors.Is(err, io.EOF) || err == nil && s.place() != done {
		return nil, fmt.Errorf("an unfinished batch of %q has delivered %d lines, and this input does not begin with them, so nothing was sent: "+
			"run that batch to its end first, and if its input was cut off within line %[2]d, give that line as it was sent; "+
			"if this is a new batch, give it another --name, which sends every line", r.client.Name(), done.lines)
	}
	return s, err
}

// finish leaves the batch's note before it frees the first release's name, so that
// one of the two always tells of the batch.
func (r *resumer) finish(ctx context.Context, n note) error {
	if err := r.free(ctx, r.named, r.toLeave(n)); err != nil || r.old == nil {
		return err
	}
	return r.free(ctx, r.old, nil)
}

func (r *resumer) claim(ctx context.Context, name string) (*terminal.Stream, terminal.Progress, error) {
	ctx, cancel := withTimeout(ctx, r.Timeout)
	defer cancel()
	return r.client.Resume(ctx, name)
}

func (r *resumer) free(ctx context.Context, s *terminal.Stream, note []byte) error {
	ctx, cancel := withTimeout(ctx, r.Timeout)
	defer cancel()
	return s.Finish(ctx, note)
}

func (r *run) printMissed(ctx context.Context, s stream, missed uint64) error {
	r.tally.sent(batch{count: int(missed)})
	results := make([]terminal.Result, batchRequests)
	for missed > 0 {
		waiting, cancel := withTimeout(ctx, r.Timeout)
		n, err := s.Recv(waiting, results)
		cancel()
		outcomes := withoutEvents(results[:n])
		r.tally.settle(outcomes, r.now(), r.now(), 0, 0)
		err = errors.Join(err, r.output.print(r.skipped+1-missed, outcomes, true))
		if err != nil {
			return fmt.Errorf("--resume: the outcomes that the last run missed: %w", err)
		}
		missed -= uint64(len(outcomes))
	}
	return nil
}
