package receiver

import "github.com/understudy-ha/understudy/internal/wire"

// A terminal's calls share a pool of streams, which grows and shrinks while the terminal
// lives. So the driver hears only of the end of a terminal's last stream of calls.

// setUse notes what a stream is for. Its first request with a use decides.
func (m *Machine) setUse(s *Stream, use wire.Use) {
	if s.use == wire.Conversation {
		s.use = use
		m.countCaller(s)
	}
}

func (m *Machine) countCaller(s *Stream) {
	if s.use == wire.Calls {
		m.callers[s.terminal]++
	}
}

// CarriesCalls reports whether the stream is one of its terminal's pool for calls.
func (s *Stream) CarriesCalls() bool { return s.use == wire.Calls }

// endingOf returns how a Close ends its stream.
func endingOf(n *wire.Notice) Ending {
	if n.Refusal == wire.RefusedExpired {
		return Expired
	}
	return Closed
}

// announceEnd passes a stream that has retired to the driver, if that is news.
func (m *Machine) announceEnd(s *Stream) {
	if s.use == wire.Calls {
		m.callers[s.terminal]--
		if m.callers[s.terminal] > 0 {
			return
		}
		delete(m.callers, s.terminal)
	}
	if s.inUse() {
		m.Ended.Push(s)
	}
}

// inUse reports whether the handler may know the stream. Before that, its first request
// may yet be a claim, whose answer no event may precede.
func (s *Stream) inUse() bool { return s.started > 0 || s.pushed > 0 || s.use != wire.Conversation }

// Reported tells the machine that the driver has dealt with a stream from Ended. A
// named stream outlives a restart, which announces its end again until this is durable.
func (m *Machine) Reported(s *Stream) {
	s.reported = true
	if m.holdsName(s) {
		m.store.changed(s)
	}
}
