package settings

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/understudy-ha/understudy/internal/wire"
)

// The value of revoked.TERMINAL is the lowest generation of that name's keys that
// still works. Keys are issued with exactly that generation.

var errGeneration = errors.New("write it with `understudy keys revoke`")

// RevokedKey returns the key of the setting that revokes a terminal's keys.
func RevokedKey(terminal string) string { return kindWords[kindRevoked] + "." + terminal }

// Generation returns the generation to issue keys with, given that setting's value,
// which is empty if there is none.
func Generation(value string) wire.Generation {
	g, _ := parseGeneration(value)
	return max(g, 1)
}

// Revocation returns the value that ends every key issued under the present one.
// It is right whatever the clock says. The time only keeps a generation from coming
// round again if the setting is ever deleted or lost.
func Revocation(value string, now time.Time) string {
	const latest = math.MaxUint32 - 1<<24 // This leaves room to count on.
	next := max(int64(Generation(value))+1, min(now.Unix(), latest))
	return strconv.FormatInt(next, 10)
}

func parseGeneration(value string) (wire.Generation, error) {
	n, err := strconv.ParseUint(strings.TrimSpace(value), 10, 32)
	if err != nil || n == 0 {
		return 0, errGeneration
	}
	return wire.Generation(n), nil
}

// Revoked reports whether a terminal holds an issued key that has been revoked.
func (s *Snapshot) Revoked(t wire.Terminal) bool {
	return t.Issued() && t.Generation < s.rules[kindRevoked][t.Name].generation
}
