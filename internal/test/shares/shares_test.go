package shares

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/understudytest"
	"github.com/understudy-ha/understudy/upstream"
)

const patience = 30 * time.Second

var large = make([]byte, terminal.MaxBody)

// A site is a cluster whose handler echoes, unless the body asks for something else.
type site struct {
	*testing.T
	*understudytest.Cluster
	ctx context.Context
}

func start(t *testing.T, quorum bool, configure func(*config.Config)) site {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	handler := upstream.Blocking(256, func(ctx context.Context, d *upstream.Delivery, _ []byte) ([]byte, error) {
		switch string(d.Body) {
		case "large":
			return large, nil
		case "hang":
			<-ctx.Done()
		case "reject":
			return nil, upstream.Reject("no")
		}
		return d.Body, nil
	})
	return site{t, understudytest.Start(t, understudytest.Options{Handler: handler, Journal: !quorum, Quorum: quorum, Configure: configure}), ctx}
}

func inBothModes(t *testing.T, configure func(*config.Config), test func(site)) {
	t.Run("pair", func(t *testing.T) { test(start(t, false, configure)) })
	t.Run("quorum", func(t *testing.T) { test(start(t, true, configure)) })
}

func littleMemory(cfg *config.Config) { cfg.Limits.QueueBytes = 16 << 20 }
func fewStreams(cfg *config.Config)   { cfg.Limits.Streams = 16 }

func (s site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s site) wantServed(c *terminal.Client) {
	s.Helper()
	for _, body := range []string{"small", "large", "small"} {
		_, err := c.Call(s.ctx, []byte(body), nil)
		s.must(err)
	}
}

// awaitAtShare waits until the status names the terminal, and no other, for a limit.
func (s site) awaitAtShare(name, limit string) {
	s.Helper()
	client, err := admin.Dial(s.Config())
	s.must(err)
	defer client.Close()
	for {
		status, err := client.Status(s.ctx)
		if s.ctx.Err() != nil {
			s.Fatalf("the status does not name %s for %s", name, limit)
		}
		s.must(err)
		named := func(problem string) bool {
			return strings.Contains(problem, "terminal "+name+" is at its share of "+limit)
		}
		if slices.ContainsFunc(status.Problems, named) {
			return
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func TestUnreadRepliesStopOnlyTheirTerminal(t *testing.T) {
	inBothModes(t, littleMemory, func(s site) {
		hog := s.Dial("hog")
		var streams []*terminal.Stream
		for range 24 {
			stream, err := hog.Open(s.ctx)
			s.must(err)
			streams = append(streams, stream)
		}
		for _, stream := range streams {
			_, err := stream.Send(s.ctx, []byte("large"))
			s.must(err)
		}
		s.awaitAtShare("hog", "the memory for answers")
		s.wantServed(s.Dial("innocent"))

		errs := make(chan error)
		for _, stream := range streams { // It gets every reply once it reads.
			go func() {
				_, err := stream.Recv(s.ctx, make([]terminal.Result, 1))
				errs <- errors.Join(err, stream.Close())
			}()
		}
		for range streams {
			if err := <-errs; err != nil {
				s.Error(err)
			}
		}
	})
}

func TestOneTerminalCannotOpenEveryStream(t *testing.T) {
	inBothModes(t, fewStreams, func(s site) {
		hog, opened := s.Dial("hog"), 0
		for ; opened <= 16; opened++ {
			if _, err := hog.Open(s.ctx); errors.Is(err, terminal.ErrBusy) {
				break
			}
		}
		if opened != 12 {
			s.Fatalf("one terminal opened %d of 16 streams", opened)
		}
		s.awaitAtShare("hog", "the streams")
		s.wantServed(s.Dial("innocent"))
	})
}

func TestCallsThatWereGivenUpDoNotPileUp(t *testing.T) {
	for name, quorum := range map[string]bool{"pair": false, "quorum": true} {
		t.Run(name, func(t *testing.T) {
			var ran atomic.Int32
			release := make(chan struct{})
			c := understudytest.Start(t, understudytest.Options{Quorum: quorum, Configure: fewStreams,
				Handler: upstream.Blocking(1, func(ctx context.Context, _ *upstream.Delivery, _ []byte) ([]byte, error) {
					ran.Add(1)
					select {
					case <-release:
					case <-ctx.Done():
					}
					return nil, nil
				})})
			client := c.Dial("impatient")
			for sent := 0; sent < 30; {
				soon, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
				_, err := client.Call(soon, nil, nil)
				cancel()
				if errors.Is(err, terminal.ErrUnknown) {
					sent++
				}
				if errors.Is(err, terminal.ErrBusy) && quorum {
					break // A quorum owes the upstream all that it has accepted, so there the share is the bound.
				}
				if errors.Is(err, terminal.ErrBusy) {
					t.Fatalf("after %d calls: %v", sent, err)
				}
			}
			other := c.Dial("innocent")
			close(release)
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			if _, err := other.Call(ctx, nil, nil); err != nil || ran.Load() > 16 {
				t.Fatalf("%d calls have run: %v", ran.Load(), err)
			}
		})
	}
}

func TestAbandonedNamesStopOnlyTheirTerminalAndCanBeDeleted(t *testing.T) {
	s := start(t, false, littleMemory)
	careless := s.Dial("careless")
	var streams []*terminal.Stream
	for i := range 20 {
		stream, _, err := careless.Resume(s.ctx, fmt.Sprint("job/", i))
		s.must(err)
		streams = append(streams, stream)
	}
	for _, stream := range streams {
		_, err := stream.Send(s.ctx, []byte("large"))
		s.must(err)
	}
	s.awaitAtShare("careless", "the memory for answers")
	s.must(careless.Close())
	s.RestartUpstream()
	innocent := s.Dial("innocent")
	s.wantServed(innocent)
	if names, err := innocent.Names(s.ctx); err != nil || len(names) > 0 {
		t.Fatalf("another terminal sees %v: %v", names, err)
	}

	careless = s.Dial("careless")
	names, err := careless.Names(s.ctx)
	if err != nil || len(names) != 20 || !slices.ContainsFunc(names, func(n terminal.NamedStream) bool { return n.Owned && n.UnreadBytes > len(large) }) {
		t.Fatalf("the names are %v: %v", names, err)
	}
	for _, n := range names {
		if n.Open { // Its close was lost with the upstream.
			stream, _, err := careless.Resume(s.ctx, n.Name)
			s.must(err)
			s.must(stream.Close())
		}
		for careless.DeleteName(s.ctx, n.Terminal, n.Name) != nil {
			s.must(s.ctx.Err())
		}
	}
	s.KillUpstream()
	s.RestartUpstream()
	careless = s.Dial("careless")
	s.wantServed(careless)
	if names, err := careless.Names(s.ctx); err != nil || len(names) > 0 {
		t.Fatalf("a restart brought back %v: %v", names, err)
	}
}

func TestOneTerminalCannotTakeEveryName(t *testing.T) {
	s := start(t, false, fewStreams)
	take := func(c *terminal.Client, name string, finish bool) error {
		stream, _, err := c.Resume(s.ctx, name)
		if err != nil {
			return err
		}
		if finish {
			return stream.Finish(s.ctx, []byte("done"))
		}
		return stream.Close()
	}
	hog, cron := s.Dial("hog"), s.Dial("cron")
	for i := range 12 {
		s.must(take(hog, fmt.Sprint(i), false))
	}
	if err := take(hog, "one more", false); !errors.Is(err, terminal.ErrRejected) {
		t.Fatalf("a name beyond the share: %v", err)
	}
	s.awaitAtShare("hog", "the names")
	for i := range 40 {
		s.must(take(cron, fmt.Sprint(i), true))
	}
}

func TestABlockedTerminalFencesNobody(t *testing.T) {
	s := start(t, false, nil)
	holder, _, err := s.Dial("desk").Resume(s.ctx, "orders")
	s.must(err)
	standby := s.Dial("desk")
	s.Set("block.desk", "true")
	_, _, err = standby.Resume(s.ctx, "orders")
	if rejected, ok := errors.AsType[*terminal.RejectedError](err); !ok || rejected.Cause != terminal.CauseBlock {
		t.Fatalf("a blocked terminal's claim: %v", err)
	}
	s.Delete("block.desk")
	_, err = holder.Send(s.ctx, []byte("order"))
	s.must(err)
	results := make([]terminal.Result, 1)
	_, err = holder.Recv(s.ctx, results)
	s.must(errors.Join(err, results[0].Err()))
}

func TestOneTerminalCannotFillAQuorumsBacklog(t *testing.T) {
	s := start(t, true, func(cfg *config.Config) { cfg.Quorum.BacklogBytes = 4 << 20 })
	hog := s.Dial("hog")
	for range 4 {
		stream, err := hog.HandOver(s.ctx)
		s.must(err)
		_, err = stream.Send(s.ctx, slices.Insert(slices.Repeat([][]byte{large[:100<<10]}, 18), 0, []byte("hang"))...)
		s.must(err)
	}
	s.awaitAtShare("hog", "the backlog")
	s.wantServed(s.Dial("innocent"))
	s.KillPrimary() // The next works the shares out from the log.
	s.awaitAtShare("hog", "the backlog")
	s.wantServed(s.Dial("another"))
}

func TestOneTerminalCannotFillTheDeadLetters(t *testing.T) {
	s := start(t, true, nil)
	fail := func(name string, n int) {
		stream, err := s.Dial(name).HandOver(s.ctx)
		s.must(err)
		for results := make([]terminal.Result, 1000); n > 0; {
			batch := min(n, len(results))
			_, err := stream.Send(s.ctx, slices.Repeat([][]byte{[]byte("reject")}, batch)...)
			s.must(err)
			n -= batch
			for batch > 0 {
				got, err := stream.Recv(s.ctx, results)
				s.must(err)
				batch -= got
			}
		}
	}
	fail("hog", 10_000)
	s.awaitAtShare("hog", "the dead letters")
	fail("innocent", 1)
	client, err := admin.Dial(s.Config())
	s.must(err)
	defer client.Close()
	for letters := []report.DeadLetter(nil); !slices.ContainsFunc(letters, func(k report.DeadLetter) bool { return k.Terminal == "innocent" }); {
		letters, err = client.DeadLetters(s.ctx, 9_700, 10_000)
		s.must(err)
	}
}
