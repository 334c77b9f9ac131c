package terminal

import (
	"context"
	"errors"
)

var errWindowFull = errors.New("the window is full")

// Watch is for a program with an event loop of its own. The stream calls ready when
// it may have results, has ended, or may have room for what [Stream.TrySend] could not
// send. A [Stream.Recv] whose context has ended then takes what has come without waiting.
//
// ready must not block or use the client. Nil ends the watch.
func (s *Stream) Watch(ready func()) {
	s.client.loop.Lock()
	defer s.client.loop.Unlock()
	s.watch(ready)
}

// TrySend is [Stream.SendRequests], but sends nothing and reports false if the
// window has no room for all.
func (s *Stream) TrySend(requests ...Request) (first uint64, sent bool, err error) {
	first, err = s.send(context.Background(), &batch{requests: requests, hurried: true})
	if errors.Is(err, errWindowFull) {
		return 0, false, nil
	}
	return first, err == nil, err
}

func (s *Stream) watch(ready func()) {
	if s.watcher != nil {
		s.client.watched--
	}
	s.watcher = ready
	if ready != nil {
		s.client.watched++
		s.client.loop.Recall()
	}
}

// mayLend keeps the loop with its own goroutine while there is a watcher, since
// that waits elsewhere and would not turn it.
func (c *Client) mayLend() bool { return c.watched == 0 && c.machine.Idle() }

// offerRoom tells the senders that results have left the window.
func (s *Stream) offerRoom() {
	s.writable.Notify()
	if s.wantsRoom && s.watcher != nil {
		s.watcher()
	}
	s.wantsRoom = false
}
