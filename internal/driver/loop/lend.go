package loop

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/understudy-ha/understudy/internal/wire"
)

// Passing a reply from Run's goroutine to the one that waits for it wakes a second
// thread, which costs as much as a hop. So where one goroutine does all the waiting,
// Run stands by and lends it the loop, to turn while it waits.
//
// A loan begins when a turn wakes the only waiter of an idle process. It ends when a
// second goroutine waits, when a Kick finds nobody turning the loop, or when a whole
// loanTerm passes without a turn.

// loanTerm is how long Run stays away from a loop that does not turn. So a loop that
// is lent may go unturned for up to twice this.
const loanTerm = 2 * time.Millisecond

// These are the states of a loan. Only one goroutine may turn the loop, and the state says which.
const (
	kept     int32 = iota // Run turns the loop.
	offered               // Run turns it, and will stand by after this turn.
	lent                  // Nobody turns it, and a waiter may.
	borrowed              // A waiter turns it.
	recalled              // A waiter turns it, and must give it back after this turn.
)

type loan struct {
	allowed  bool
	waiters  int // It counts those on all of the loop's Conds, under the loop's lock.
	state    atomic.Int32
	returned chan struct{} // Whoever ends a loan sends Run one token.
	term     *time.Timer
}

func newLoan(opts Options) *loan {
	// A member never lends, since its heartbeats must not wait for a borrower's work.
	member := slices.Contains(opts.Hear, wire.Control)
	return &loan{allowed: !member, returned: make(chan struct{}, 1), term: time.NewTimer(loanTerm)}
}

// A Cond is how a goroutine waits for the machine. It is like a sync.Cond on the
// loop's lock, which its methods need.
type Cond struct {
	loop    *Loop
	idle    func() bool
	token   chan struct{}
	waiters int
}

// NewCond returns a Cond. Idle, which runs with the lock, reports whether the process
// has nothing under way but what a waiter is being woken for. Nil means never.
func (l *Loop) NewCond(idle func() bool) *Cond {
	return &Cond{loop: l, idle: idle, token: make(chan struct{}, 1)}
}

// Notify wakes a waiter, if there is any. Two calls may wake only one, so a waiter
// that leaves something for another must call it again.
func (c *Cond) Notify() {
	if c.waiters == 0 {
		return
	}
	signal(c.token)
	if loan := c.loop.loan; loan.allowed && loan.waiters == 1 && c.idle != nil && c.idle() {
		loan.state.CompareAndSwap(kept, offered)
	}
}

// Wait lets go of the lock until Notify is called or ctx ends. It may return nil
// early, so the caller must check again for what it awaits. The machine may run on
// the caller's goroutine meanwhile.
func (c *Cond) Wait(ctx context.Context) (err error) {
	l := c.loop
	c.waiters++
	l.loan.waiters++
	l.Unlock()
	l.borrow(ctx, c.token)
	if done := ctx.Done(); done == nil {
		<-c.token // This costs much less than a select.
	} else {
		select {
		case <-c.token:
		case <-done:
			err = ctx.Err()
		}
	}
	l.Lock()
	c.waiters--
	l.loan.waiters--
	return err
}

// A ThreadContext is the context of a goroutine that is locked to its thread, as one
// that C has called is. If it borrows the loop, it waits on that thread.
type ThreadContext interface {
	context.Context
	LockedToThread()
}

// borrow turns a lent loop until there is a token, ctx ends or the loop is recalled.
func (l *Loop) borrow(ctx context.Context, token <-chan struct{}) {
	state := &l.loan.state
	if !state.CompareAndSwap(lent, borrowed) {
		l.Recall() // Whoever turns the loop must not leave it while we sleep.
		return
	}
	_, locked := ctx.(ThreadContext)
	for state.Load() == borrowed && len(token) == 0 && ctx.Err() == nil {
		if locked {
			l.transport.Stay()
		}
		l.transport.Expect()
		l.turn()
	}
	if !state.CompareAndSwap(borrowed, lent) {
		state.Store(kept)
		l.loan.returned <- struct{}{}
	} else if l.armed.Load() == 0 {
		l.loan.cancel() // A Kick came too late for our last turn.
	}
}

// cancel ends a loan that nobody is using. It reports whether the loop is borrowed instead.
func (n *loan) cancel() (inUse bool) {
	for {
		switch state := n.state.Load(); {
		case state != offered && state != lent:
			return state == borrowed
		case n.state.CompareAndSwap(state, kept):
			if state == lent {
				n.returned <- struct{}{}
			}
			return false
		}
	}
}

// Recall ends any loan: at once, or after the borrower's turn.
func (l *Loop) Recall() {
	for l.loan.cancel() {
		if l.loan.state.CompareAndSwap(borrowed, recalled) {
			l.WakeAt(0)
			return
		}
	}
}

// lend makes good an offer, and returns once Run has the loop again.
func (l *Loop) lend(ctx context.Context) {
	loan := l.loan
	if !loan.state.CompareAndSwap(offered, lent) {
		return
	}
	defer loan.term.Stop()
	for inUse := true; inUse; {
		turns := l.turns.Load()
		loan.term.Reset(loanTerm)
		select {
		case <-loan.returned:
			return
		case <-loan.term.C:
			inUse = l.turns.Load() != turns
		case <-ctx.Done():
			inUse = false
		}
	}
	l.Recall()
	<-loan.returned
}
