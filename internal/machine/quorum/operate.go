package quorum

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// This file has the operator's commands on the backlog and the dead letters. Each
// may be repeated, and returns ErrPending until its effect is committed. So the
// operator need not know what became of a command to a primary that has died.

// ErrPending means that the caller should ask the primary again shortly.
var ErrPending = errors.New("it waits for the log")

// DeadLetters returns the dead letters with the numbers from first to last, in order.
func (m *Machine) DeadLetters(first, last uint64) (letters []report.DeadLetter, _ error) {
	if !m.Primary() {
		return nil, ErrPending
	}
	for s := range m.state.letters.All() {
		if k := s.letter; first <= k.number && k.number <= last {
			letters = append(letters, report.DeadLetter{
				Number: k.number, Request: report.RequestID{Stream: k.origin, Seq: s.last}, Terminal: string(s.terminal),
				Time: time.UnixMilli(int64(k.at)).UTC(), Failure: k.failure.report(), Reason: string(k.reason),
				MayHaveRun: k.mayHaveRun, Retries: k.retries, Retrying: k.retrying, Stream: s.id,
			})
		}
	}
	slices.SortFunc(letters, func(a, b report.DeadLetter) int { return cmp.Compare(a.Number, b.Number) })
	return letters, nil
}

// Backlog returns the streams that have unanswered requests, in order of their
// first, from the one after the given request on.
func (m *Machine) Backlog(after report.RequestID) (backlog []report.BacklogEntry, _ error) {
	if !m.Primary() {
		return nil, ErrPending
	}
	for s := range m.state.streams.All() {
		if e := s.led.describe(); e.Requests > 0 && e.First.Compare(after) > 0 {
			backlog = append(backlog, e)
		}
	}
	slices.SortFunc(backlog, func(a, b report.BacklogEntry) int { return a.First.Compare(b.First) })
	return backlog, nil
}

func (s *leaderStream) describe() report.BacklogEntry {
	first := s.firstUnanswered()
	e := report.BacklogEntry{First: report.RequestID{Stream: s.id, Seq: first}, Terminal: string(s.terminal),
		Requests: int(s.last + 1 - min(first, s.last+1)), Crashes: s.crashCount()}
	if s.letter != nil {
		e.First.Stream = s.letter.origin
	}
	_, stopped := s.leader.stopOf(s)
	switch {
	case s.leader.m.state.holds(s.stream):
		e.HeldBy = report.HeldByLostState
	case stopped:
		e.HeldBy = report.HeldBySettings
	case s.reader != nil && s.reader.Peek() != nil && !s.leader.hasRoomFor(s):
		e.HeldBy = report.HeldByDeadLetters
	}
	return e
}

// locate returns the dead letter or the stream that holds a request.
func (m *Machine) locate(id report.RequestID) (*stream, error) {
	if !m.Primary() {
		return nil, ErrPending
	}
	if s := m.state.letterOf(id.Stream, id.Seq); s != nil {
		return s, nil
	}
	if s := m.state.streams.Get(id.Stream); s != nil && id.Seq >= s.led.firstUnanswered() && !slices.Contains(s.setAside, id.Seq) {
		if _, ok := s.runOf(id.Seq); ok {
			return s, nil
		}
	}
	return nil, fmt.Errorf("request %s is not in the backlog: it has been answered, or was never accepted", id)
}

// Request returns an encoded request of the backlog or the dead letters. The bytes are the log's own.
func (m *Machine) Request(id report.RequestID) ([]byte, error) {
	s, err := m.locate(id)
	if err != nil {
		return nil, err
	}
	item, _ := m.readRequest(s, id.Seq)
	if item == nil {
		return nil, ErrPending
	}
	return item, nil
}

// SetAside moves a request from the backlog to the dead letters, and returns its number there.
func (m *Machine) SetAside(id report.RequestID) (number uint64, _ error) {
	s, err := m.locate(id)
	if err != nil {
		return 0, err
	}
	if s.letter != nil && !s.letter.retrying {
		return s.letter.number, nil
	}
	item, err := m.Request(id)
	switch {
	case err != nil:
		return 0, err
	case m.state.backend == inService:
		return 0, fmt.Errorf("request %s stays: a service is given each request as soon as it is accepted", id)
	case s.name != "":
		return 0, fmt.Errorf("request %s stays: %w", id, errNamed)
	case !wire.IsRun(item):
		return 0, fmt.Errorf("request %s was rejected by a node, and will not run", id)
	case s.led.proposedLetters > 0 || id.Seq < s.led.firstUnanswered():
	case !m.leader.hasRoomFor(s.led):
		return 0, fmt.Errorf("its terminal is at its share of the limit of %d dead letters: retry or discard some first", m.maxLetters)
	default:
		m.leader.keep(s.led, id.Seq, wire.Acked{}, failureSetAside, []byte("an operator took it out of the backlog"))
	}
	return 0, ErrPending
}

// Retry delivers a dead letter again, unless it has been retried since the caller
// saw it with so many retries.
func (m *Machine) Retry(number, retries uint64) error {
	s := m.state.findLetter(func(s *stream) bool { return s.letter.number == number })
	switch {
	case !m.Primary():
	case s == nil || s.letter.retrying || s.letter.retries != retries:
		return nil
	case m.leader.opening.Get(s.id) != nil:
	case m.state.stillOwing(s) != nil:
		if m.state.stillOwing(s).led.answered().Outcomes < s.last {
			return errors.New("it may have been sent before it was set aside, and could still run: retry it once its stream has gone past it")
		}
	// Beyond the limit the upstream would refuse it, while it kept room in the backlog from the streams that are open.
	case m.state.streams.Len()+m.leader.opening.Len() >= m.Config.Limits.Streams:
		return errors.New("a retry needs a stream of its own, and the quorum is at its limit (limits.streams)")
	default:
		m.leader.opening.Add(s.id, new(wire.Everyone))
		m.leader.add(&op{kind: opRetry, stream: s.id})
	}
	return ErrPending
}

// Discard drops the dead letters with the numbers from first to last, except those that are being retried.
func (m *Machine) Discard(first, last uint64) error {
	last = min(last, m.state.lastLetter)
	switch {
	case !m.Primary():
	case m.state.findLetter(func(s *stream) bool { return s.letter.discardable(first, last) }) == nil:
		return nil
	default:
		m.leader.discard(first, last)
	}
	return ErrPending
}
