package loop

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// loanTerm is how long Run stays away without a new borrow. So a loop that is
// lent may go unturned for up to twice this.
const loanTerm = 2 * time.Millisecond

// Passing a reply from the loop's goroutine to the one that waits for it wakes a
// second thread, which costs as much as a hop. So where one goroutine does all the
// waiting, Run stands by and lets it turn the loop itself.
type lending struct {
	turning  sync.Mutex // Held by whoever turns the loop.
	lent     atomic.Bool
	wanted   atomic.Bool // Back, by Run. Clearing lent would not do, as a turn may set that again.
	borrowed atomic.Bool // Just now.
	borrows  atomic.Uint64
	recalled chan struct{}
	term     *time.Timer
}

// Lend is for a machine's Advance that wakes the only goroutine that waits for the
// loop, and expects it back soon. Run then stands by after this turn.
func (l *Loop) Lend() { l.lent.Store(true) }

// Borrow turns a lent loop until done, or until Run takes it back. The caller
// must not hold the lock, and must be ready to wait in its usual way afterwards.
func (l *Loop) Borrow(done func() bool) {
	if !l.lent.Load() {
		return
	}
	if !l.turning.TryLock() { // Whoever has it may leave while we wait.
		l.recall()
		return
	}
	l.borrows.Add(1)
	l.borrowed.Store(true)
	for !l.wanted.Load() && !done() {
		if !l.opts.Config.Network.NoBusyPoll {
			l.poller.Expect()
		}
		l.turn()
	}
	l.borrowed.Store(false)
	l.turning.Unlock()
	if l.armed.Load() == 0 { // A Kick came too late for us.
		l.recall()
	}
}

// recall makes Run take a lent loop back.
func (l *Loop) recall() {
	if l.lent.Load() {
		signal(l.recalled)
	}
}

// standBy lets go of the loop for as long as it is borrowed again and again.
func (l *Loop) standBy(ctx context.Context) {
	l.turning.Unlock()
	for inUse := true; inUse; {
		borrows := l.borrows.Load()
		l.term.Reset(loanTerm)
		select {
		case <-l.term.C:
			inUse = l.borrows.Load() != borrows
		case <-l.recalled:
			inUse = false
		case <-ctx.Done():
			inUse = false
		}
	}
	l.term.Stop()
	l.wanted.Store(true)
	l.WakeAt(0)
	l.turning.Lock()
	l.lent.Store(false)
	l.wanted.Store(false)
}
