package publish

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"

	"github.com/cespare/xxhash/v2"

	"github.com/understudy-ha/understudy/terminal"
)

const keyLength = 16

// A resumable stream gives each request a digest of the input so far as its key.
// The upstream hands the last one back, so a rerun can tell that it skips the very
// lines that were delivered, and not those of another file.
type resumable struct {
	*terminal.Stream
	digest   *xxhash.Digest
	keys     []byte
	requests []terminal.Request
}

func (s *resumable) add(body []byte) {
	_, _ = s.digest.Write(body)
	_, _ = s.digest.WriteString("\n")
}

func (s *resumable) appendKey(b []byte) []byte {
	var sum [8]byte
	return hex.AppendEncode(b, s.digest.Sum(sum[:0]))
}

func (s *resumable) Send(ctx context.Context, bodies ...[]byte) (uint64, error) {
	s.keys, s.requests = s.keys[:0], s.requests[:0]
	for _, body := range bodies {
		s.add(body)
		s.keys = s.appendKey(s.keys)
	}
	keys := string(s.keys)
	for i, body := range bodies {
		s.requests = append(s.requests, terminal.Request{Body: body, Key: keys[i*keyLength:][:keyLength]})
	}
	return s.SendRequests(ctx, s.requests...)
}

// resume takes up the stream that the terminal's name and the first body stand
// for, skips what has been delivered, and prints the outcomes that were missed.
func resume(ctx context.Context, client *terminal.Client, source Source, o Options) (*run, error) {
	bodies := make([][]byte, batchRequests)
	if _, err := source.next(bodies[:1]); err != nil {
		return nil, err
	}
	source = &unread{Source: source, body: bytes.Clone(bodies[0]), held: true}
	opening, cancel := withTimeout(ctx, o.Timeout)
	defer cancel()
	named, at, err := client.Resume(opening, fmt.Sprintf("publish/%s/%016x", client.Name(), xxhash.Sum64(bodies[0])))
	if err != nil {
		return nil, fmt.Errorf("--resume: %w", err)
	}

	s := &resumable{Stream: named, digest: xxhash.New()}
	done := at.Next - 1
	for left := done; left > 0 && err == nil; {
		var n int
		n, err = source.next(bodies[:min(left, batchRequests)])
		for _, body := range bodies[:n] {
			s.add(body)
		}
		left -= uint64(n)
	}
	if errors.Is(err, io.EOF) || err == nil && done > 0 && string(s.appendKey(nil)) != at.LastKey {
		err = fmt.Errorf("--resume: an earlier run as %q delivered %d lines, and this input does not begin with them, so nothing was sent: give it another --name", client.Name(), done)
	}
	if err != nil {
		return nil, err
	}

	r := newRun([]stream{s}, source, o)
	r.skipped = done
	if done > 0 {
		fmt.Fprintf(o.Notes, "resuming after line %d\n", done)
	}
	return r, r.printMissed(ctx, s, at.Unread)
}

func (r *run) printMissed(ctx context.Context, s stream, missed uint64) error {
	r.tally.sent(batch{count: int(missed)})
	for results := make([]terminal.Result, batchRequests); missed > 0; {
		waiting, cancel := withTimeout(ctx, r.Timeout)
		n, err := s.Recv(waiting, results)
		cancel()
		outcomes := withoutEvents(results[:n])
		r.tally.settle(outcomes, r.now(), r.now(), 0, 0)
		if err = errors.Join(err, r.output.print(r.skipped+1-missed, outcomes, true)); err != nil {
			return fmt.Errorf("--resume: the outcomes that the last run missed: %w", err)
		}
		missed -= uint64(len(outcomes))
	}
	return nil
}

// unread is a source with its first body put back.
type unread struct {
	Source
	body []byte
	held bool
}

func (u *unread) next(into [][]byte) (int, error) {
	if !u.held {
		return u.Source.next(into)
	}
	u.held, into[0] = false, u.body
	return 1, nil
}
