package daemon

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/driver/hook"
	"github.com/understudy-ha/understudy/internal/driver/web"
	"github.com/understudy-ha/understudy/internal/machine/presence"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// stuckAfter is ten times the longest that an idle loop waits.
const stuckAfter = time.Second

var errStuck = errors.New("the working loop has stopped turning")

// operations is the side of a service that faces systemd, HTTP and the hook.
type operations struct {
	http     web.Options
	presence *presence.Machine
	hook     *hook.Runner // Nil on an arbiter.
	started  time.Time
	url      string

	snapshots chan chan<- *report.Member
	turnedAt  atomic.Int64 // A mono.Time.
	changed   chan struct{}
}

// operate starts what serves operators, until life ends. It comes before the
// loop runs, so that a wrong --http never lets a member join.
func (s *service) operate(life context.Context, wg *sync.WaitGroup) error {
	s.started, s.snapshots, s.changed = time.Now(), make(chan chan<- *report.Member), make(chan struct{}, 1)
	s.presence = s.loop.Present(wire.PartyMember, s.member.Name, s)
	s.turnedAt.Store(int64(mono.Now()))
	server, err := web.Listen(s.http, s.loop.Env.Config, s.member.Name, s.log)
	if err != nil {
		return err
	}
	if server != nil {
		s.url = server.URL()
		wg.Go(func() { server.Serve(life, s) })
	}
	wg.Go(func() { s.takeSnapshots(life) })
	wg.Go(func() { s.feedWatchdog(life) })
	wg.Go(func() { s.tellStatus(life) })
	if _, ok := s.part.(arbiterPart); !ok {
		// After a crash, the hook must undo what it did for the primary that was.
		s.hook = hook.Start(s.loop.Env.Config, s.log)
		s.hook.Tell(report.Event{Time: s.started, Member: s.member.Name, Role: report.Backup, Reason: "the node started"})
	}
	return nil
}

// retire runs once the loop has ended.
func (s *service) retire() {
	s.hook.Stop(report.Event{Time: time.Now(), Member: s.member.Name, Role: hook.Stopped, Epoch: s.snapshot().Epoch, Reason: "the node stopped"})
}

// onEvent runs on the loop, and must not block.
func (s *service) onEvent(e report.Event) {
	if e.Kind == report.KindRole {
		s.hook.Tell(e)
	}
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

func (s *service) snapshot() *report.Member {
	s.loop.Lock()
	defer s.loop.Unlock()
	return s.status()
}

// takeSnapshots is the one goroutine that a stuck loop can hold up, however many ask.
func (s *service) takeSnapshots(life context.Context) {
	for {
		select {
		case reply := <-s.snapshots:
			reply <- s.snapshot()
		case <-life.Done():
			return
		}
	}
}

// Member implements web.Source.
func (s *service) Member(ctx context.Context) (*report.Member, error) {
	ctx, cancel := context.WithTimeout(ctx, stuckAfter)
	defer cancel()
	reply := make(chan *report.Member, 1)
	for ask := s.snapshots; ; ask = nil {
		select {
		case ask <- reply:
		case status := <-reply:
			return status, nil
		case <-ctx.Done():
			return nil, errStuck
		}
	}
}

// Health implements web.Source.
func (s *service) Health() error {
	if mono.Now().Sub(mono.Time(s.turnedAt.Load())) > stuckAfter {
		return errStuck
	}
	return s.loop.Offline()
}

// Cluster implements web.Source. It asks as `status` does, so that both agree.
func (s *service) Cluster(ctx context.Context) (report.Cluster, error) {
	client, err := admin.Dial(s.loop.Env.Config)
	if err != nil {
		return report.Cluster{}, err
	}
	defer client.Close()
	return client.Status(ctx)
}
