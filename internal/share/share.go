// Package share divides a limit among terminals, so that one alone may use most of it
// and never all.
//
// Each limit has a reserve. A terminal's share is what the others have left, less the
// reserve. Once the reserve is in use, it is half of what they have left, so each
// newcomer finds room. A terminal that holds next to nothing may have whatever is left.
//
// Some things must be taken in whatever their size, such as a reply that a handler has
// made. What a terminal holds beyond its share that way holds back only that terminal.
package share

import (
	"iter"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A Limit is an amount that terminals share. The zero value has no room.
//
// Always: used and counted are the sums of the holdings' held and counted.
type Limit struct {
	Max, Reserve int

	used, counted int
	holdings      container.Table[string, holding]
	pruneAt       int
}

type holding struct {
	terminal string
	held     int
	counted  int  // It is the part of held that was within the share when it was added.
	pruned   bool // It has left the table, so accounts must look their holding up again.
}

// Count returns a limit of n things, such as streams.
func Count(n int) *Limit { return &Limit{Max: n, Reserve: max(n/64, min(n/4, 256))} }

// InPair returns the most streams that a pair's connector serves under a limit. Each
// node's may have opened that many, unknown to the other.
func InPair(limit int) int { return 2 * limit }

// Bytes returns a limit of n bytes. Where it can, the reserve holds a few of the largest items.
func Bytes(n int) *Limit { return &Limit{Max: n, Reserve: max(n/4, min(n/3, 3*wire.MaxItem))} }

// Used returns what all terminals hold.
func (l *Limit) Used() int { return l.used }

// Tight reports whether n more would reach into the reserve.
func (l *Limit) Tight(n int) bool { return l.counted+n > l.Max-l.Reserve }

// For returns a terminal's account. All accounts for one name are the same account.
func (l *Limit) For(terminal string) Account { return Account{l, l.lookUp(terminal)} }

func (l *Limit) lookUp(terminal string) *holding {
	h := l.holdings.Get(terminal)
	if h == nil {
		l.prune()
		h = &holding{terminal: terminal}
		l.holdings.Add(terminal, h)
	}
	return h
}

// prune forgets the terminals that hold nothing, each time that the table has doubled.
func (l *Limit) prune() {
	if l.holdings.Len() < l.pruneAt {
		return
	}
	for h := range l.holdings.All() {
		if h.held == 0 {
			h.pruned = true
			l.holdings.Remove(h.terminal)
		}
	}
	l.pruneAt = 2*l.holdings.Len() + 64
}

// Accounts yields the account of each terminal that holds something.
func (l *Limit) Accounts() iter.Seq[*Account] {
	return func(yield func(*Account) bool) {
		for h := range l.holdings.All() {
			if h.held > 0 && !yield(&Account{l, h}) {
				return
			}
		}
	}
}

// AtShare lists the terminals that hold more than a little, and may have no more.
func (l *Limit) AtShare(name wire.LimitName) (list []wire.AtShare) {
	for a := range l.Accounts() {
		if !a.Fits(1) && !a.little(0) {
			list = append(list, wire.AtShare{Terminal: a.Terminal(), Limit: name})
		}
	}
	return list
}

// An Account is what one terminal holds of a limit.
type Account struct {
	limit *Limit
	h     *holding
}

func (a *Account) holding() *holding {
	if a.h.pruned {
		a.h = a.limit.lookUp(a.h.terminal)
	}
	return a.h
}

// Terminal returns the terminal's name.
func (a *Account) Terminal() string { return a.h.terminal }

// Held returns what the terminal holds.
func (a *Account) Held() int { return a.holding().held }

// Share returns the most that the terminal may hold, as things stand.
func (a *Account) Share() int {
	if a.little(0) {
		return a.left()
	}
	return a.ordinaryShare()
}

// left returns what the others have left.
func (a *Account) left() int { return a.limit.Max - (a.limit.counted - a.holding().counted) }

func (a *Account) ordinaryShare() int { return max(a.left()-a.limit.Reserve, a.left()/2) }

// Room returns how much to take in one go, for a taker that has the choice. Holding
// little earns a terminal its next item, and not all that is left.
func (a *Account) Room() int { return max(a.ordinaryShare()-a.Held(), 1) }

func (a *Account) little(more int) bool { return a.Held()+more <= a.limit.Reserve/64 }

// Fits reports whether n more stay within the terminal's share.
func (a *Account) Fits(n int) bool { return a.Held()+n <= a.Share() }

// Modest reports whether the terminal would hold little with n more, and at least half
// of the reserve would be left. Such a terminal need not feel that others hold much.
func (a *Account) Modest(n int) bool {
	return a.little(n) && !a.limit.Tight(n-a.limit.Reserve/2)
}

// Add charges the terminal for n more, whether or not they fit. A negative n gives back.
func (a *Account) Add(n int) { a.add(n, a.Share()) }

// Carry is Add for what was admitted before, such as by an earlier leader. Whether that
// was within its share cannot be told now, so it is taken to be, if any share could hold it.
func (a *Account) Carry(n int) { a.add(n, max(a.Share(), a.limit.Max-a.limit.Reserve)) }

func (a *Account) add(n, share int) {
	l, h := a.limit, a.holding()
	counted := min(h.held+n, max(h.counted, share))
	l.used, l.counted = l.used+n, l.counted+counted-h.counted
	h.held, h.counted = h.held+n, counted
}
