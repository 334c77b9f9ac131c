package understudytest_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/service"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/understudytest"
	"github.com/understudy-ha/understudy/upstream"
)

// A tally counts its "add" requests, and has a request for each thing that a service can do.
type tally struct {
	Count  int
	Alarms map[string]service.Stream
	Closed []string
	hidden int // No snapshot has it.
}

func newTally() service.Service { return &tally{Alarms: map[string]service.Stream{}} }

var chance atomic.Int64

func (s *tally) Apply(env service.Env, r *service.Request, buf []byte) ([]byte, error) {
	switch verb, arg, _ := strings.Cut(string(r.Body), " "); verb {
	case "add":
		s.Count++
		return strconv.AppendInt(buf, int64(s.Count), 10), nil
	case "alarm":
		s.Alarms[arg] = r.Stream
		env.SetTimer(arg, env.Now().Add(50*time.Millisecond))
	case "cancel":
		env.CancelTimer(arg)
	case "tell":
		return nil, env.Push(service.Stream{Terminal: "desk", Name: "news"}, []byte(arg))
	case "setting":
		value, _ := env.Setting(arg)
		return append(buf, value...), nil
	case "closed":
		return fmt.Append(buf, s.Closed), nil
	case "large":
		return make([]byte, terminal.MaxBody), nil
	case "hidden":
		s.hidden++
		return fmt.Append(buf, s.hidden), nil
	case "random":
		return fmt.Append(buf, chance.Add(1)), nil
	default:
		return nil, errors.New("no such verb")
	}
	return nil, nil
}

func (s *tally) OnTimer(env service.Env, key string) { _ = env.Push(s.Alarms[key], []byte(key)) }

func (s *tally) OnClose(_ service.Env, stream service.Stream) {
	s.Closed = append(s.Closed, stream.Name)
}

func (s *tally) Snapshot() io.WriterTo {
	state, _ := json.Marshal(s)
	return bytes.NewBuffer(state)
}

func (s *tally) Restore(r io.Reader) error {
	*s = tally{}
	return json.NewDecoder(r).Decode(s)
}

func ask(t *testing.T, client *terminal.Client, request, want string) {
	t.Helper()
	if got, err := client.Call(t.Context(), []byte(request), nil); err != nil || string(got) != want {
		t.Fatalf("%q got %q, %v; want %q", request, got, err, want)
	}
}

func expect(t *testing.T, stream *terminal.Stream, want ...string) {
	t.Helper()
	for _, body := range want {
		var got [1]terminal.Result
		if _, err := stream.Recv(t.Context(), got[:]); err != nil || string(got[0].Body) != body {
			t.Fatalf("got %q, %v; want %q", got[0].Body, err, body)
		}
	}
}

// countThrough calls from many goroutines while the roles change, and returns how often each reply came.
func countThrough(t *testing.T, client *terminal.Client, changes ...func()) (replies map[string]int, unknown int) {
	t.Helper()
	replies = map[string]int{}
	var mu sync.Mutex
	var callers sync.WaitGroup
	var stop atomic.Bool
	for range 8 {
		callers.Go(func() {
			for !stop.Load() {
				reply, err := client.Call(t.Context(), []byte("add"), nil)
				mu.Lock()
				if err == nil {
					replies[string(reply)]++
				} else {
					unknown++
				}
				mu.Unlock()
			}
		})
	}
	for _, change := range changes {
		time.Sleep(5 * time.Millisecond)
		change()
	}
	stop.Store(true)
	callers.Wait()
	return replies, unknown
}

func TestAServiceAppliesEachRequestOnceThroughFailovers(t *testing.T) {
	c := understudytest.Start(t, understudytest.Options{Service: newTally})
	client := c.Dial("desk")
	replies, unknown := countThrough(t, client, c.KillPrimary, c.Switchover, c.KillPrimary, c.KillPrimary)
	for n := range len(replies) {
		if replies[strconv.Itoa(n+1)] != 1 || unknown > 0 {
			t.Fatalf("count %d of %d came %d times, and %d calls failed", n+1, len(replies), replies[strconv.Itoa(n+1)], unknown)
		}
	}
	ask(t, client, "add", strconv.Itoa(len(replies)+1))
}

func TestAServiceHasTimersEventsNamesAndSettings(t *testing.T) {
	c := understudytest.Start(t, understudytest.Options{Service: newTally})
	desk, other := c.Dial("desk"), c.Dial("other")
	news, _, err := desk.Resume(t.Context(), "news")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := news.Send(t.Context(), []byte("alarm early"), []byte("alarm never"), []byte("cancel never")); err != nil {
		t.Fatal(err)
	}
	expect(t, news, "", "", "")
	c.KillPrimary()
	expect(t, news, "early")

	ask(t, other, "tell first", "")
	c.Switchover()
	successor, _, err := desk.Resume(t.Context(), "news")
	if err != nil {
		t.Fatal(err)
	}
	ask(t, other, "tell second", "")
	var got [1]terminal.Result
	for string(got[0].Body) != "first" { // The last holder had not acknowledged all that it read.
		if _, err := successor.Recv(t.Context(), got[:]); err != nil {
			t.Fatal(err)
		}
	}
	expect(t, successor, "second")
	ask(t, other, "closed", "[news]")

	c.Set("app.limit", "7")
	ask(t, other, "setting limit", "7")
	c.KillPrimary()
	ask(t, other, "setting limit", "7")
	c.Delete("app.limit")
	ask(t, other, "setting limit", "")
}

func TestAServiceIsToldOfANameThatIsFinished(t *testing.T) {
	desk := understudytest.Start(t, understudytest.Options{Service: newTally}).Dial("desk")
	batch, _, err := desk.Resume(t.Context(), "batch")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := batch.Send(t.Context(), []byte("add")); err != nil {
		t.Fatal(err)
	}
	expect(t, batch, "1")
	if err := batch.Finish(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	if closed, err := desk.Call(t.Context(), []byte("closed"), nil); err != nil || !bytes.HasPrefix(closed, []byte("[batch")) {
		t.Fatalf("the service was told of %q, %v", closed, err)
	}
}

func TestARequestThatWaitsForRoomDoesNotRunPastItsDeadline(t *testing.T) {
	const sent, fit = 6, 2
	desk := understudytest.Start(t, understudytest.Options{Service: newTally}).Dial("desk")
	stream, err := desk.Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	large := terminal.Request{Body: []byte("large"), Deadline: time.Now().Add(300 * time.Millisecond)}
	if _, err := stream.SendRequests(t.Context(), slices.Repeat([]terminal.Request{large}, sent)...); err != nil {
		t.Fatal(err)
	}
	time.Sleep(time.Until(large.Deadline) + 50*time.Millisecond)
	for i := range sent {
		var got [1]terminal.Result
		if _, err := stream.Recv(t.Context(), got[:]); err != nil || i >= fit && got[0].Kind != terminal.Rejected {
			t.Fatalf("request %d ended as %v, %v", i+1, got[0].Kind, err)
		}
	}
}

// A recorder stands in for a test that is meant to fail.
type recorder struct {
	testing.TB
	failure string
}

func (r *recorder) Fatal(args ...any) { r.failure = fmt.Sprint(args...) }

func TestAServiceThatIsNotDeterministicFailsItsTest(t *testing.T) {
	for _, request := range []string{"random", "hidden"} {
		r := &recorder{TB: t}
		c := understudytest.Start(r, understudytest.Options{Service: newTally})
		client := c.Dial("desk")
		for range 3 {
			_, _ = client.Call(t.Context(), []byte(request), nil)
		}
		c.Close()
		if !strings.Contains(r.failure, "not deterministic") {
			t.Errorf("%q ended with %q", request, r.failure)
		}
	}
}

func TestAQuorumsConnectorRunsNothingTwice(t *testing.T) {
	var runs atomic.Int64
	c := understudytest.Start(t, understudytest.Options{Quorum: true, Configure: func(cfg *config.Config) { cfg.Quorum.Ack = config.AckMemory },
		Connector: upstream.Blocking(4, func(_ context.Context, _ *upstream.Delivery, buf []byte) ([]byte, error) {
			time.Sleep(time.Millisecond)
			return strconv.AppendInt(buf, runs.Add(1), 10), nil
		})})
	client := c.Dial("desk")
	replies, unknown := countThrough(t, client, c.Switchover, c.Switchover, c.Switchover, c.Switchover)
	if unknown > 0 || len(replies) != int(runs.Load()) {
		t.Fatalf("planned work: %d runs had %d replies, and %d were unknown", runs.Load(), len(replies), unknown)
	}
	runs.Store(0)
	replies, unknown = countThrough(t, client, c.KillPrimary, c.KillPrimary)
	if unknown > 2*8 || len(replies)+unknown < int(runs.Load()) {
		t.Fatalf("crashes: %d runs had %d replies, and %d were unknown", runs.Load(), len(replies), unknown)
	}
}
