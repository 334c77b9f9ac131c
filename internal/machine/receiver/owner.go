package receiver

import "github.com/understudy-ha/understudy/internal/wire"

// A terminal with an issued key owns its names, notes and idempotency keys. The holders
// of the data key have one set between them. A terminal may move from the data key to
// its own, and back, so it also finds what it left under the other.

// A nameKey is a stream's name within its owner's set. The streams that hold a name in
// turn share one, so that all of them follow the name when it moves to an issued key.
type nameKey struct {
	owner string // It is empty for the holders of the data key.
	name  string
}

func ownerOf(terminal string, stream wire.StreamID) string {
	if stream.Issued(terminal) {
		return terminal
	}
	return ""
}

// findName returns the last holder of the name that s means, or nil.
func (m *Machine) findName(s *Stream, name string) *Stream {
	if own := m.names.Get(nameKey{s.terminal, name}); own != nil {
		return own
	}
	if shared := m.names.Get(nameKey{"", name}); shared != nil && s.sees("", shared.terminal) {
		return shared
	}
	return nil
}

// sees reports whether s may use something in an owner's set that a terminal left there.
func (s *Stream) sees(owner, terminal string) bool { return owner == s.owner || terminal == s.terminal }

func (m *Machine) holdsName(s *Stream) bool { return s.key != nil && m.names.Get(*s.key) == s }

// addName makes s the holder of its name, and charges its terminal for that.
func (m *Machine) addName(s *Stream) {
	m.names.Add(*s.key, s)
	account := m.nameLimit.For(s.terminal)
	account.Carry(1)
}

func (m *Machine) removeName(s *Stream) {
	m.names.Remove(*s.key)
	account := m.nameLimit.For(s.terminal)
	account.Add(-1)
}

func (m *Machine) hasRoomForName(s *Stream) bool {
	account := m.nameLimit.For(s.terminal)
	return account.Fits(1)
}
