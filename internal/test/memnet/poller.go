package memnet

import (
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/driver/transport"
	"github.com/understudy-ha/understudy/mcast"
)

// A poller is one loop's transport.
type poller struct {
	*Network
	process *Process
	watched [mcast.MaxWatched]*socket
	woken   chan struct{}
	timer   *time.Timer

	deadline time.Time // It is zero if there is none.
	turning  time.Time // The last Wait returned then. It is zero during a Wait.
	held     bool      // Its Wait would return, but for a process that is behind.
}

// NewTransport returns a transport of the process. The caller must close it.
func (p *Process) NewTransport() transport.Transport {
	w := &poller{Network: p.network, process: p, woken: make(chan struct{}, 1), timer: time.NewTimer(0)}
	w.mu.Lock()
	defer w.mu.Unlock()
	if p.paced && !p.killed {
		w.paced = append(w.paced, w)
	}
	return w
}

func (w *poller) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unpace(func(other *poller) bool { return other == w })
}

func (w *poller) Watch(s transport.Socket, id int) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.watched[id] = s.(*socket)
	return nil
}

func (w *poller) Ignore(s transport.Socket) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if id := slices.Index(w.watched[:], s.(*socket)); id >= 0 {
		w.watched[id] = nil
	}
}

func (*poller) Mute(int) {}

func (*poller) Expect() {}
func (*poller) Stay()   {}

func (w *poller) SetDeadline(t time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// A deadline in the past must neither make the process seem far behind, nor hide that it is.
	now := time.Now()
	if t.Before(now) {
		t = now
	}
	if w.deadline.IsZero() || w.deadline.After(now) {
		w.deadline = t
	}
	w.wake()
}

func (w *poller) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

func (w *poller) Wait() (ready mcast.Ready, expired bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.turning = time.Time{}
	w.release()
	for {
		now := time.Now()
		ready, expired = w.ready(), !w.deadline.IsZero() && !now.Before(w.deadline)
		w.held = (ready != 0 || expired) && w.ahead(now)
		if (ready != 0 || expired) && !w.held {
			w.turning = now
			if expired {
				w.deadline = time.Time{}
			}
			return ready, expired
		}
		w.timer.Stop()
		if w.deadline.After(now) {
			w.timer.Reset(w.deadline.Sub(now))
		}
		w.mu.Unlock()
		select {
		case <-w.woken:
		case <-w.timer.C:
		}
		w.mu.Lock()
	}
}

func (w *poller) ready() (ready mcast.Ready) {
	for id, s := range w.watched {
		if s != nil && s.queue.Len() > 0 {
			ready |= 1 << id
		}
	}
	return ready
}

// due returns since when the loop has had work to finish, or when it next will.
func (w *poller) due(now time.Time) time.Time {
	switch {
	case !w.turning.IsZero():
		return w.turning
	case !w.deadline.IsZero():
		return w.deadline
	}
	return now
}

// ahead reports whether a paced loop must let another catch up. The one that is
// furthest behind never has to, so they cannot all wait.
func (w *poller) ahead(now time.Time) bool {
	return slices.Contains(w.paced, w) && slices.ContainsFunc(w.paced, func(other *poller) bool {
		due := other.due(now)
		return now.Sub(due) > w.slack && due.Before(w.due(now))
	})
}

// release has the loops that are held look again.
func (n *Network) release() {
	for _, w := range n.paced {
		if w.held {
			w.wake()
		}
	}
}

func (n *Network) unpace(gone func(*poller) bool) {
	n.release()
	n.paced = slices.DeleteFunc(n.paced, gone)
}
