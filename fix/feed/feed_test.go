package feed_test

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/fix/feed"
	"github.com/understudy-ha/understudy/internal/fixvenue"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/understudytest"
)

// A site is a pair in memory, and a venue behind TLS.
type site struct {
	*testing.T
	*understudytest.Cluster
	ctx    context.Context
	venue  *fixvenue.Server
	hungUp atomic.Int64 // It counts the connections to a dead address.
}

// start puts the venue at the second address if the session has one, and nothing at the first.
func start(t *testing.T, session config.FIX) *site {
	t.Parallel()
	issuer := httptest.NewTLSServer(nil)
	issuer.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err := errors.Join(err, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}), 0o600)); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	s := &site{T: t, ctx: ctx, venue: fixvenue.Serve(tls.NewListener(listener, &tls.Config{Certificates: issuer.TLS.Certificates}), fixvenue.New("VENUE", "GATEWAY"))}
	t.Cleanup(s.venue.Close)
	address := listener.Addr().String()
	if session.SecondAddress != "" {
		address, session.SecondAddress = s.deadAddress(), address
	}
	s.Cluster = understudytest.Start(t, understudytest.Options{Configure: func(c *config.Config) {
		c.Upstream = config.Upstream{URL: &url.URL{Scheme: "fixs", Host: address, RawQuery: "sender=GATEWAY&target=VENUE"}}
		c.Connector.CA, c.FIX = ca, session
	}})
	return s
}

// deadAddress returns one that hangs up on each connection.
func (s *site) deadAddress() string {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			s.hungUp.Add(1)
			conn.Close()
		}
	}()
	return listener.Addr().String()
}

// call expects the reply, or else the error, to hold a text.
func (s *site) call(c *terminal.Client, request, want string) {
	s.Helper()
	reply, err := c.Call(s.ctx, []byte(request), nil)
	if got := fmt.Sprintf("%s %v", reply, err); !strings.Contains(got, want) {
		s.Fatalf("%s: got %s, want %s", request, got, want)
	}
}

func (s *site) executed(want ...string) {
	s.Helper()
	if got := s.venue.Executed(); !slices.Equal(got, want) {
		s.Fatalf("the venue ran %q, want %q", got, want)
	}
}

func (s *site) next(r *feed.Reader, want string) feed.Position {
	s.Helper()
	e, err := r.Next(s.ctx)
	for err == nil && e.Kind == feed.Gap {
		e, err = r.Next(s.ctx)
	}
	if err != nil || !strings.Contains(string(e.Message), want) {
		s.Fatalf("the feed has %q, %v; want %q", e.Message, err, want)
	}
	return e.Position
}

func TestAClOrdIDRunsOnceAndOrdersAreTheirTerminals(t *testing.T) {
	s := start(t, config.FIX{Aliases: []string{"the desk=d"}})
	desk, other := s.Dial("the desk"), s.Dial("other")
	s.call(desk, "35=D|11=1|38=100|60=early", "35=8|11=1|37=V-d:1|")
	position := s.next(feed.NewReader(desk, ""), "11=1|37=V-d:1|")
	s.Switchover()
	s.call(desk, "35=D|11=1|38=100|60=late", "150=0")
	s.call(desk, "35=D|11=1|38=999", "used in this period for another request")
	s.call(desk, "35=H|11=1", "150=I")
	s.call(other, "35=F|11=2|41=1|37=V-d:1", "another terminal's")
	s.call(other, "35=D|11=1", "37=V-other:1")
	s.call(s.Dial("d"), "35=D|11=1", "another's alias")
	s.call(s.Dial("d:"), "/feed", "cannot go before a ClOrdID")
	s.executed("d:1", "other:1")

	r := feed.NewReader(desk, position)
	for range 2 {
		s.next(r, "11=1|37=V-d:1|")
	}
	if e, more, err := r.Poll(s.ctx); more || err != nil {
		t.Errorf("the feed goes on with %+v, %v", e, err)
	}
	s.next(feed.NewReader(other, ""), "37=V-other:1")
	if _, err := feed.NewReader(desk, "0.0.9999").Next(s.ctx); !errors.Is(err, terminal.ErrRejected) {
		t.Errorf("a position beyond the end gave %v", err)
	}
}

func TestAHaltReachesOrdersUntilTheirWriteButNotCancels(t *testing.T) {
	const orders = 1500 // That is more than the venue may leave unconfirmed.
	s := start(t, config.FIX{OrderDeadline: time.Minute, Heartbeat: time.Minute})
	desk := s.Dial("desk")
	s.call(desk, "35=D|11=first", "150=0")
	stream, err := desk.Open(s.ctx)
	// The venue reads nothing meanwhile.
	s.venue.Do(func(*fixvenue.Venue) {
		for n := 0; n < orders && err == nil; n++ {
			_, err = stream.Send(s.ctx, fmt.Append(nil, "35=D|11=", n))
		}
		s.Set("halt", "true")
	})
	if err == nil {
		_, err = stream.SendRequests(s.ctx, terminal.Request{Body: []byte("35=D|11=stale"), Deadline: time.Now().Add(time.Millisecond)})
	}
	if err != nil {
		t.Fatal(err)
	}
	s.call(desk, "35=F|11=cancel|41=first", "150=4")
	s.next(feed.NewReader(desk, ""), "11=first|")
	s.call(desk, "35=F|11=again|41=first", "150=4")
	if ran := s.venue.Executed(); len(ran) > 1024 || ran[len(ran)-2] != "desk:cancel" {
		t.Fatalf("the venue ran %d orders through a halt, and last %q", len(ran), ran[len(ran)-2:])
	}
	s.Delete("halt")
	result := make([]terminal.Result, 1)
	for n := range orders + 1 {
		if _, err := stream.Recv(s.ctx, result); err != nil || (result[0].Kind == terminal.Replied) != (n < orders) {
			t.Fatalf("order %d: %v, %v", n, result[0].Err(), err)
		}
	}
	if ran := s.venue.Executed(); len(ran) != orders+3 || slices.Contains(ran, "desk:stale") {
		t.Errorf("the venue ran %d orders, and last %s", len(ran), ran[len(ran)-1])
	}
}

func TestGarbageCostsOnlyTheConnection(t *testing.T) {
	s := start(t, config.FIX{})
	desk := s.Dial("desk")
	for i, garbage := range []string{"HTTP/1.1 400\r\n", "8=FIX.4.4\x019=99999999\x01", "8=FIX.4.4\x019=5\x0135=8\x0110=000\x01"} {
		s.call(desk, fmt.Sprint("35=D|11=", i), "150=0")
		var spoiled *fixvenue.Conn
		s.venue.Do(func(v *fixvenue.Venue) {
			spoiled = v.Holder()
			spoiled.Out = append(spoiled.Out, garbage...)
			// These lie behind the garbage, so they must be fetched again.
			v.Tell("8", fmt.Appendf(nil, "11=by-phone\x0158=a|b\n%d\x01", i))
			v.Tell("B", []byte("148=news\x01"))
		})
		for replaced := false; !replaced && s.ctx.Err() == nil; time.Sleep(time.Millisecond) {
			s.venue.Do(func(v *fixvenue.Venue) { replaced = v.Holder() != nil && v.Holder() != spoiled })
		}
	}
	s.executed("desk:0", "desk:1", "desk:2")
	house, idle := feed.NewReader(s.Dial("house"), ""), feed.NewReader(s.Dial("idle"), "")
	for i := range 3 {
		s.next(house, fmt.Sprintf("35=8\x0111=by-phone\x0158=a|b\n%d\x01", i))
		s.next(house, "35=B|148=news")
		s.next(idle, "35=B|148=news")
	}
}

// The venue would replay it on every connection.
func TestAMalformedReportIsAGapInEveryFeed(t *testing.T) {
	s := start(t, config.FIX{ReplaysEverything: true})
	desk := s.Dial("desk")
	s.call(desk, "35=D|11=1", "150=0")
	s.venue.Do(func(v *fixvenue.Venue) { v.Tell("8", []byte("354=2\x01355=abc\x0111=desk:1\x01150=F\x01")) })
	s.call(desk, "35=D|11=2", "150=0")
	s.Switchover()
	s.call(desk, "35=D|11=3", "150=0")
	for _, name := range []string{"desk", "house"} {
		r, gaps := feed.NewReader(s.Dial(name), ""), 0
		e, more, err := r.Poll(s.ctx)
		for ; more; e, more, err = r.Poll(s.ctx) {
			if e.Kind == feed.Gap {
				gaps++
			}
		}
		if gaps != 1 || err != nil {
			t.Errorf("the feed of %s has %d gaps, and ends with %v", name, gaps, err)
		}
	}
}

func TestAColonInTheVenuesOwnIDNamesNoTerminal(t *testing.T) {
	s := start(t, config.FIX{})
	desk := s.Dial("desk")
	s.call(desk, "35=D|11=1", "150=0")
	s.venue.Do(func(v *fixvenue.Venue) {
		v.Tell("8", []byte("11=OPS/12:30\x0141=desk:1\x01150=4\x01"))
		v.Tell("8", []byte("11=GUI 12:31\x01150=F\x01"))
	})
	s.call(desk, "35=D|11=2", "150=0")
	r := feed.NewReader(desk, "")
	s.next(r, "11=1|")
	s.next(r, "11=OPS/12:30|41=1|")
	s.next(feed.NewReader(s.Dial("house"), ""), "11=GUI 12:31|")
}

func TestARejectByNumberIsItsTerminals(t *testing.T) {
	s := start(t, config.FIX{})
	desk := s.Dial("desk")
	rejects := []struct{ request, reply string }{
		{"35=D|11=1|54=buy", "|372=D|58=Incorrect data format for value|379=1"},
		{"35=H|11=2|54=buy", "|372=H|58=Incorrect data format for value|379=2"},
	}
	for _, r := range rejects {
		s.call(desk, r.request, r.reply)
	}
	s.Switchover()
	s.call(desk, rejects[0].request, rejects[0].reply)
	s.call(desk, "35=D|11=2", "150=0")
	reader := feed.NewReader(desk, "")
	for _, r := range rejects {
		s.next(reader, r.reply)
	}
	if e, more, err := feed.NewReader(s.Dial("house"), "").Poll(s.ctx); more || err != nil {
		t.Errorf("the house feed has %+v, %v", e, err)
	}
}

func TestASharedFeed(t *testing.T) {
	s := start(t, config.FIX{SharedFeed: true, MaxID: 4})
	desk, other := s.Dial("desk"), s.Dial("any name: at all")
	s.call(desk, "35=D|11=a:bc", "11=a:bc|37=V-a:bc|")
	s.KillPrimary()
	s.call(desk, "35=D|11=a:bc", "150=0")
	s.call(other, "35=D|11=a:bc", "used in this period for another request")
	s.call(other, "35=F|11=c|41=a:bc|37=V-a:bc", "150=4")
	s.executed("a:bc", "c")
	if ours, theirs := s.next(feed.NewReader(desk, ""), "11=a:bc|"), s.next(feed.NewReader(other, ""), "11=a:bc|"); ours != theirs {
		t.Errorf("one report is at %s and at %s", ours, theirs)
	}
}

func TestTheSecondAddressServesEitherNode(t *testing.T) {
	s := start(t, config.FIX{SecondAddress: "the venue's"})
	desk := s.Dial("desk")
	s.call(desk, "35=D|11=1", "150=0")
	tried := s.hungUp.Load()
	s.KillPrimary()
	s.call(desk, "35=D|11=2", "150=0")
	s.Switchover()
	s.call(desk, "35=D|11=3", "150=0")
	s.executed("desk:1", "desk:2", "desk:3")
	if now := s.hungUp.Load(); tried == 0 || now != tried {
		t.Errorf("the first address was tried %d times at the start, and %d times after", tried, now-tried)
	}
}
