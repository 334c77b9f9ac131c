package daemon

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
)

// stuckAfter is ten times the longest that an idle loop waits.
const stuckAfter = time.Second

var errStuck = errors.New("the working loop has stopped turning")

// health lets other goroutines look at a member even if its loop is stuck.
type health struct {
	snapshots chan chan<- *report.Member
	turnedAt  atomic.Int64 // It holds a mono.Time.
}

func (h *health) init() {
	h.snapshots = make(chan chan<- *report.Member)
	h.turnedAt.Store(int64(mono.Now()))
}

// watchLoop notes when the loop turns, and only then feeds the watchdog, so that
// systemd restarts a process that is alive but does no work.
func (s *Service) watchLoop(life context.Context, manager *systemd) {
	var turns uint64
	for ticks := time.Tick(manager.feedEvery(stuckAfter / 4)); ; {
		s.loop.Kick() // An idle loop may sleep for longer than a short limit.
		select {
		case <-life.Done():
			return
		case <-ticks:
		}
		if now := s.loop.Turns(); now != turns {
			turns = now
			s.turnedAt.Store(int64(mono.Now()))
			manager.feedWatchdog()
		}
	}
}

// Status returns the member's status. It waits for the loop's lock.
func (s *Service) Status() *report.Member {
	s.loop.Lock()
	defer s.loop.Unlock()
	return s.status()
}

// takeSnapshots is the one goroutine that a stuck loop can hold up, however many ask.
func (s *Service) takeSnapshots(life context.Context) {
	for {
		select {
		case reply := <-s.snapshots:
			reply <- s.Status()
		case <-life.Done():
			return
		}
	}
}

// Member implements web.Source.
func (s *Service) Member(ctx context.Context) (*report.Member, error) {
	ctx, cancel := context.WithTimeout(ctx, stuckAfter)
	defer cancel()
	reply := make(chan *report.Member, 1)
	select {
	case s.snapshots <- reply:
	case <-ctx.Done():
		return nil, errStuck
	}
	select {
	case status := <-reply:
		return status, nil
	case <-ctx.Done():
		return nil, errStuck
	}
}

// Health implements web.Source.
func (s *Service) Health() error {
	if mono.Now().Sub(mono.Time(s.turnedAt.Load())) > stuckAfter {
		return errStuck
	}
	return s.loop.Offline()
}

// Cluster implements web.Source. It asks as `status` does, so that both agree.
func (s *Service) Cluster(ctx context.Context) (report.Cluster, error) {
	client, err := admin.Dial(s.member.Config)
	if err != nil {
		return report.Cluster{}, err
	}
	defer client.Close()
	return client.Status(ctx)
}
