package settings

import (
	"errors"
	"strconv"

	"github.com/understudy-ha/understudy/internal/fixwire"
)

// These keys steer a FIX session.
const (
	FIXLogoutKey     = "fix.logout"     // It is a switch, like halt.
	FIXGenerationKey = "fix.generation" // It counts the periods that operators have begun.
)

func checkFIX(key, value string) error {
	switch key {
	case FIXLogoutKey:
		_, _, err := parseValue(kindHalt, value)
		return err
	case FIXGenerationKey:
		if _, ok := parseFIXGeneration(value); !ok {
			return errors.New("leave it to `understudy fix new-period`")
		}
		return nil
	}
	return errors.New("the keys of a FIX session are " + FIXLogoutKey + " and " + FIXGenerationKey)
}

func parseFIXGeneration(value string) (int, bool) {
	n, err := strconv.Atoi(value)
	return n, err == nil && n >= 0 && n <= fixwire.MaxGeneration
}

// FIXLoggedOut reports whether an operator has logged the FIX session out. The reason may be empty.
func (s *Snapshot) FIXLoggedOut() (reason string, out bool) {
	value, _ := s.text(kindFIX, "logout")
	r, out, _ := parseValue(kindHalt, value)
	return r.text, out
}

// FIXGeneration returns how many periods of the FIX session operators have begun.
func (s *Snapshot) FIXGeneration() int {
	value, set := s.text(kindFIX, "generation")
	if !set {
		return 0
	}
	if n, ok := parseFIXGeneration(value); ok {
		return n
	}
	return 0
}
