package compat

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/upstream"
)

// unpack returns a site with state that testdata/v1/record.go left.
func unpack(t *testing.T, archive string) *site {
	s := newSite(t)
	s.output(s.command("tar", "-xzf", filepath.Join("testdata", "v1", archive), "--no-same-owner", "-C", s.dir))
	return s
}

// deliveries are what a handler has seen.
type deliveries struct {
	mu    sync.Mutex
	lines []string
}

func (d *deliveries) starting(prefix string) []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(d.lines), func(line string) bool { return !strings.HasPrefix(line, prefix) })
}

// serve runs an upstream on the site's journal. Each reply describes its delivery.
func (s *site) serve(seen *deliveries) (stop func()) {
	handler := upstream.Async(func(_ context.Context, d *upstream.Delivery, r upstream.Responder) {
		line := fmt.Sprintf("%.20s is %d from %s", d.Body, d.Seq, d.Terminal)
		if d.Redelivered {
			line += ", redelivered"
		}
		seen.mu.Lock()
		defer seen.mu.Unlock()
		seen.lines = append(seen.lines, line)
		r.Reply([]byte(line))
	})
	cfg := s.config()
	ctx, cancel := context.WithCancel(s.ctx)
	var wg sync.WaitGroup
	wg.Go(func() {
		if err := upstream.Run(ctx, cfg, upstream.Options{Handler: handler, State: filepath.Join(s.dir, "upstream")}); err != nil {
			s.Error(err)
		}
	})
	stop = func() {
		cancel()
		wg.Wait()
	}
	s.Cleanup(stop)
	return stop
}

func (s *site) checkSettings() {
	s.Helper()
	for key, want := range map[string]string{"app.banned": "XYZ", "block.desk-9": "true: under audit", "rate.desk-8": "500"} {
		s.expect(s.understudy("settings", "get", key), want+"\n")
	}
	if out, err := s.understudy("settings", "get", "halt").Output(); err == nil {
		s.Errorf("the deleted halt is back, as %q", out)
	}
	_, err := s.dial("desk-9").Call(s.ctx, []byte("blocked"), nil)
	if !errors.Is(err, terminal.ErrRejected) || !strings.Contains(err.Error(), "under audit") {
		s.Errorf("a blocked terminal gets %v", err)
	}
}

// receive describes the next n results of a stream.
func (s *site) receive(stream *terminal.Stream, n int) (got []string) {
	s.Helper()
	results := make([]terminal.Result, 1)
	for range n {
		_, err := stream.Recv(s.ctx, results)
		s.check(err)
		got = append(got, fmt.Sprintf("%d %v: %s", results[0].Seq, results[0].Kind, results[0].Body))
	}
	return got
}

// resume checks where a name stands, sends one more request, and checks all results.
func (s *site) resume(client *terminal.Client, name string, next, unread uint64, lastKey string, want ...string) {
	s.Helper()
	stream, at, err := client.Resume(s.ctx, name)
	s.check(err)
	defer stream.Close()
	if at.Next != next || at.Unread != unread || at.LastKey != lastKey {
		s.Fatalf("%s resumes at %+v, want %d with %d unread after %q", name, at, next, unread, lastKey)
	}
	_, err = stream.SendRequests(s.ctx, terminal.Request{Key: "new", Body: []byte("more")})
	s.check(err)
	if got := s.receive(stream, len(want)); !slices.Equal(got, want) {
		s.Errorf("%s brings %q, want %q", name, got, want)
	}
}

func TestKeysKeepTheirPlaceInARotation(t *testing.T) {
	s := unpack(t, "pair.tar.gz")
	s.expect(s.understudy("keys", "list"), s.dir+"/data.key: sends with c0e29540, also accepts 53fd3c67\n"+s.dir+"/control.key: sends with d2461f94, also accepts 3e3d01fc\n")
	s.output(s.understudy("keys", "retire", "data"))
	s.output(s.understudy("keys", "use", "control"))
}

func TestAPairResumesItsNamesAndSettings(t *testing.T) {
	s := unpack(t, "pair.tar.gz")
	stopMembers, stopUpstream := s.startMembers(""), s.serve(new(deliveries))
	s.awaitHealth()
	s.checkSettings()
	client := s.dial("desk-7")
	s.resume(client, "finished", 4, 0, "key-3", "4 replied: more is 4 from desk-7")
	s.resume(client, "interrupted", 2, 1, "key-1", "1 replied: did order 1", "2 replied: more is 2 from desk-7, redelivered")

	// What this release made of the old state must open too, with the untouched name in it.
	stopUpstream()
	stopMembers()
	s.startMembers("")
	s.serve(new(deliveries))
	s.awaitHealth()
	s.checkSettings()
	s.resume(s.dial("desk-7"), "unread", 6, 3, "key-5",
		"3 replied: did order 3", "4 rejected: no funds", "5 replied: did fill 5", "0 event: filled", "6 replied: more is 6 from desk-7")
}

func TestAQuorumDeliversItsBacklog(t *testing.T) {
	s := unpack(t, "quorum.tar.gz")

	// The backlog must also outlast a run of this release that cannot deliver it.
	stop := s.startMembers("")
	s.dial("desk-7").Close()
	stop()

	s.startMembers("")
	seen := new(deliveries)
	s.serve(seen)
	lan.Eventually(t, 30*time.Second, "six deliveries", func() bool { return len(seen.starting("")) >= 6 })
	s.awaitHealth()
	s.checkSettings()
	for prefix, first := range map[string]int{"open": 19, "closed": 1} {
		var want []string
		for n := first; n < first+3; n++ {
			want = append(want, fmt.Sprintf("%s %d is %[2]d from desk-7", prefix, n))
		}
		got := seen.starting(prefix)
		for i := range got {
			// A new primary cannot know how far the old one had sent, so it may flag these.
			got[i] = strings.TrimSuffix(got[i], ", redelivered")
		}
		if !slices.Equal(got, want) {
			t.Errorf("delivered %q, want %q", got, want)
		}
	}
	if all := seen.starting(""); len(all) != 6 {
		t.Errorf("more than the backlog was delivered: %q", all)
	}
}
