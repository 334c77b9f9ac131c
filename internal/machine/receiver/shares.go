package receiver

import (
	"cmp"
	"slices"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/share"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

const (
	// replyAllowance is set aside for each running request while memory is short. It
	// bounds how far replies, whose size nobody knows yet, can overrun a share.
	replyAllowance = wire.MaxBody / 4
	// wakeStep bounds the streams of one terminal that a turn takes off its waiting list.
	wakeStep = 64
)

// shares divides the machine's limits among the terminals.
type shares struct {
	streamLimit, nameLimit *share.Limit
	loads                  container.Table[string, load]
	starved                container.FIFO[*load] // These have streams that wait.
}

// A load is what the streams of one terminal's name take up.
type load struct {
	// A stream counts until its handlers have returned, so that closing it gains nothing.
	streams           share.Account
	requests, answers *queues.Pool
	running           int
	waiting           container.FIFO[*Stream] // They wait for room for a reply.
}

func newShares(limits config.Limits, streams *share.Limit) shares {
	return shares{streamLimit: cmp.Or(streams, share.Count(limits.Streams)), nameLimit: share.Count(limits.Streams)}
}

func (m *Machine) loadOf(terminal string) *load {
	l := m.loads.Get(terminal)
	if l == nil {
		l = &load{streams: m.streamLimit.For(terminal), requests: m.requests.For(terminal), answers: m.answers.For(terminal)}
		m.loads.Add(terminal, l)
	}
	return l
}

// full reports whether a terminal may open no more streams, and why.
func (m *Machine) full(terminal string) (wire.Refusal, bool) {
	l := m.loadOf(terminal)
	if !l.streams.Fits(1) {
		return wire.RefusedStreams, true
	}
	// Only a new stream can drain a name whose holder is gone or does not read. So
	// neither names nor the requests that wait for their memory may keep it out.
	if l.answers.Short() {
		return wire.RefusedBytes, m.named[terminal] <= l.answers.Held()/4
	}
	return wire.RefusedBytes, l.requests.AtShare()
}

// mayAdopt reports whether a connector has room for a stream that the other node opened.
// Nothing shows that it did, so no terminal gets more this way than the whole limit.
func (m *Machine) mayAdopt(terminal string) bool {
	limit := m.streamLimit.Max
	return m.streams.Len() < share.InPair(limit) && m.loadOf(terminal).streams.Held() < limit+limit/2
}

// hasRoom reports whether one more of the terminal's requests may start.
func (l *load) hasRoom() bool {
	return !l.answers.Tight() || l.answers.Fits(wire.MaxItem+l.running*replyAllowance)
}

// starve sets a stream aside until its terminal has room.
func (m *Machine) starve(s *Stream) {
	if s.load.waiting.Len() == 0 {
		m.starved.Push(s.load)
	}
	s.isParked = true
	s.load.waiting.Push(s)
}

// wakeStarved makes the streams ready whose terminals have room again.
func (m *Machine) wakeStarved() {
	for range m.starved.Len() {
		l := m.starved.Pop()
		for woken := 0; l.waiting.Len() > 0; {
			s := *l.waiting.At(0)
			if s.ending == Live && (woken == wakeStep || !l.hasRoom()) {
				break
			}
			l.waiting.Pop()
			s.isParked = false
			if m.deliverable(s) {
				s.isReady = true
				m.ready.push(s)
				woken++
			}
		}
		if l.waiting.Len() > 0 {
			m.starved.Push(l)
		}
	}
}

func (m *Machine) sweepLoads() {
	for l := range m.loads.All() {
		if l.streams.Held() == 0 {
			m.loads.Remove(l.streams.Terminal())
		}
	}
}

// AtShare lists the terminals that hold all that they may of one of the machine's limits.
func (m *Machine) AtShare() []wire.AtShare {
	return slices.Concat(m.streamLimit.AtShare(wire.LimitStreams), m.nameLimit.AtShare(wire.LimitNames),
		m.requests.AllAtShare(wire.LimitRequestBytes), m.answers.AllAtShare(wire.LimitAnswerBytes))
}
