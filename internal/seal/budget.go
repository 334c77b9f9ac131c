package seal

import (
	"net/netip"
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
)

// A derivation takes some microseconds, so these hold one source to a few per cent
// of a core, and still let a host start thousands of terminals in a second.
const (
	budgetPeriod      = 10 * time.Millisecond
	budgetDerivations = 64
)

// A budget bounds the keys that an opener derives for each source address. Known
// senders need none, so a flood of strangers does not touch them.
type budget struct {
	spent   [256]uint8 // Sources share an entry if their last bytes are equal.
	renewAt mono.Time
}

// spend reports whether one more key may be derived for a datagram from source.
func (b *budget) spend(now mono.Time, source netip.Addr) bool {
	if now >= b.renewAt {
		*b = budget{renewAt: now.Add(budgetPeriod)}
	}
	spent := &b.spent[source.As16()[15]]
	if *spent == budgetDerivations {
		return false
	}
	*spent++
	return true
}
