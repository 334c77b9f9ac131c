package relay_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/machine/relay"
	"github.com/understudy-ha/understudy/internal/machine/sender"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

const tick = 100 * time.Microsecond

// A path is terminals, a primary's relay and an echoing upstream, with no loss.
type path struct {
	*testing.T
	now       mono.Time
	cfg       config.Config
	envs      []machine.Env // The relay's comes first, then the upstream's, and then the terminals'.
	relay     *relay.Relay
	upstream  *receiver.Machine
	terminals []*sender.Machine
	store     *settings.Store
	out       settings.Output
	away      bool // The upstream is away.
	datagram  wire.Datagram
	delivery  receiver.Delivery
}

func newPath(t *testing.T, opts relay.Options) *path {
	p := &path{T: t, now: mono.Time(time.Hour), cfg: config.Config{
		Upstream: config.Upstream{StreamTimeout: time.Second}, Limits: config.Limits{Streams: 100, QueueBytes: 256 << 20}}}
	p.relay, p.upstream = relay.New(p.env(), opts), receiver.New(p.env(), receiver.Options{})
	p.relay.SetEpoch(1)
	p.store, _ = settings.New(p.now, settings.Config{Name: "a", Members: []string{"a"}, Run: 1})
	p.out.Outbox = wire.NewOutbox(1472)
	return p
}

func (p *path) env() machine.Env {
	r := rand.New(rand.NewPCG(uint64(len(p.envs)), 1))
	p.envs = append(p.envs, machine.Env{Config: &p.cfg, Self: machine.RandomID(r), Rand: r, Out: wire.NewOutbox(1472)})
	return p.envs[len(p.envs)-1]
}

func (p *path) set(key, value string) {
	if _, err := p.store.Set(p.now, time.Unix(1, 0), key, value, &p.out); err != nil {
		p.Fatal(err)
	}
	for !p.out.Batch.Empty() {
		batch := p.out.Batch.Cut()
		p.store.Durable(p.now, batch.Number(), &p.out)
	}
	p.relay.ApplySettings(p.now, p.store.Snapshot(), false)
}

func (p *path) run(d time.Duration) {
	for range d / tick {
		p.now = p.now.Add(tick)
		for _, t := range p.terminals {
			t.Advance(p.now)
		}
		p.relay.Advance(p.now)
		if p.now%mono.Time(10*time.Millisecond) == 0 { // Streams age only while a primary probes.
			p.envs[0].Send(wire.Route{Audience: wire.Forwards}, wire.KindProbe, &wire.Probe{Epoch: 1})
		}
		for d := &p.delivery; p.upstream.Next(d); {
			p.upstream.Answer(d.Stream, d.Seq, wire.Replied, d.Body)
		}
		p.upstream.Advance(p.now)
		for _, e := range p.envs {
			for a := range wire.Audience(wire.Audiences) {
				for _, packet := range e.Out.Packets(a) {
					p.deliver(wire.Header{Sender: e.Self, Terminal: e.Terminal, Route: wire.Route{Audience: a, To: packet.To}}, packet.Records)
				}
			}
			e.Out.Reset()
		}
	}
}

func (p *path) deliver(h wire.Header, records wire.Records) {
	d := &p.datagram
	d.Header, d.Records = h, records
	switch h.Audience {
	case wire.Forwards:
		if !p.away {
			p.upstream.Receive(p.now, d)
		}
	case wire.Responses:
		for i, t := range p.terminals {
			if h.To == p.envs[2+i].Self.Address() {
				t.Receive(p.now, d)
			}
		}
	default:
		for kind, body, ok := records.Next(); ok; kind, body, ok = records.Next() {
			p.relay.Record(p.now, &d.Header, kind, body)
		}
	}
}

type stream struct {
	*sender.Stream
	p       *path
	request wire.Request
}

// open starts a terminal process with so many streams.
func (p *path) open(name string, streams int) (all []*stream) {
	p.env()
	env := &p.envs[len(p.envs)-1]
	env.Terminal = wire.NewTerminal(name, 0)
	t := sender.New(*env, sender.ByGroup())
	p.terminals = append(p.terminals, t)
	for range streams {
		all = append(all, &stream{Stream: t.Open(p.now, 4096, func() {}), p: p})
	}
	p.run(10 * tick)
	return all
}

func (s *stream) send(count int, body string) {
	for range count {
		s.Send(&wire.Request{Body: []byte(body)})
	}
}

// read returns the bodies of the outcomes that have come.
func (s *stream) read() (bodies []string) {
	for _, _, body, ok := s.Read(); ok; _, _, body, ok = s.Read() {
		bodies = append(bodies, string(body))
	}
	s.Acknowledge(s.p.now)
	return bodies
}

func (s *stream) want(bodies ...string) {
	s.p.Helper()
	s.p.run(300 * time.Millisecond)
	if got := s.read(); !slices.Equal(got, bodies) {
		s.p.Fatalf("got %q, want %q", got, bodies)
	}
}

func (p *path) wantNoResends() {
	p.Helper()
	c := p.relay.Counts()
	resent := c.Front.Resent + c.Back.Resent
	for _, t := range p.terminals {
		resent += t.Stats().Resent
	}
	if resent > 0 {
		p.Errorf("%d segments were resent", resent)
	}
}

func exemptCancels(_ string, _ *settings.Snapshot, q *wire.Request) relay.Verdict {
	return relay.Verdict{Exempt: string(q.Body) == "cancel"}
}

func TestALimitIsSharedFairlyByOneName(t *testing.T) {
	for _, rate := range []int{4, 400, 4000} {
		p := newPath(t, relay.Options{})
		p.set("rate.desk", fmt.Sprint(rate))
		limited, free := append(p.open("desk", 3), p.open("desk", 1)...), p.open("other", 1)[0]
		for _, s := range append(limited, free) {
			s.send(4000, "order")
		}
		p.run(3 * time.Second) // This is three times the stream timeout.
		total := 0
		for _, s := range limited {
			got := len(s.read())
			total += got
			if got < 3*rate/4-1 || s.State() != sender.Open {
				t.Errorf("at %d a second, a stream in state %d got %d outcomes", rate, s.State(), got)
			}
		}
		if most := rate*31/10 + 1; total > most {
			t.Errorf("at %d a second, %d requests passed; want %d at most", rate, total, most)
		}
		if pending := p.relay.Depths().Pending; pending < 16000-total-rate/100 || len(free.read()) != 4000 {
			t.Errorf("%d are pending, or another terminal was held up", pending)
		}
		p.wantNoResends()
	}
}

func TestReconnectingGainsNoAllowance(t *testing.T) {
	p := newPath(t, relay.Options{})
	p.set("rate.desk", "1")
	s := p.open("desk", 1)[0]
	s.send(1, "first")
	s.want("first")
	s.Close(p.now)
	p.run(200 * time.Millisecond) // This is enough to forget the terminal, and well short of its next turn.
	s = p.open("desk", 1)[0]
	s.send(1, "second")
	s.want()
	s.want("second")
}

func TestAnExemptRequestKeepsItsPlace(t *testing.T) {
	p := newPath(t, relay.Options{Processor: exemptCancels})
	p.set("rate.desk", "1")
	streams := p.open("desk", 2)
	streams[0].send(2, "order")
	streams[0].send(1, "cancel")
	streams[1].send(2, "cancel")
	streams[1].want("cancel", "cancel")
	streams[0].want("order")
	p.run(200 * time.Millisecond)
	streams[0].want("order", "cancel")

	streams[0].send(1, "order")
	streams[0].send(1, "cancel")
	streams[0].want()
	p.set("block.desk", "true: why not")
	streams[0].want("this terminal is blocked: why not", "cancel")
}

func TestAHaltReachesWhatWaitsForTheUpstream(t *testing.T) {
	p := newPath(t, relay.Options{Processor: exemptCancels})
	s := p.open("desk", 1)[0]
	p.away = true
	s.send(1, "gone")
	p.run(500 * time.Millisecond)
	s.send(3, "order")
	s.send(1, "cancel")
	s.send(1, "order")
	p.run(10 * time.Millisecond)
	p.set("halt", "true")
	p.away = false
	s.want("gone", settings.HaltText, settings.HaltText, settings.HaltText, "cancel", settings.HaltText)
}

func TestWithAConnectorAHaltDelays(t *testing.T) {
	p := newPath(t, relay.Options{Policy: relay.ForConnector{}, Processor: func(_ string, s *settings.Snapshot, _ *wire.Request) relay.Verdict {
		if _, ok := s.App("limit"); ok {
			t.Error("the processor saw a setting")
		}
		return relay.Verdict{}
	}})
	p.set("app.limit", "5")
	p.set("halt", "true")
	s := p.open("desk", 1)[0]
	for range 3000 {
		s.send(1, "order")
		p.run(time.Millisecond)
	}
	s.want()
	p.set("halt", "false")
	p.run(10 * time.Second) // They go one at a time.
	s.want(slices.Repeat([]string{"order"}, 3000)...)
	p.wantNoResends()
}

// A node that was frozen reads requests and a halt in one turn.
func TestWithAConnectorAHaltHoldsWhatHasNotLeft(t *testing.T) {
	p := newPath(t, relay.Options{Policy: relay.ForConnector{}})
	s := p.open("desk", 1)[0]
	s.send(1, "order")
	p.terminals[0].Advance(p.now)
	e := p.envs[2]
	for _, packet := range e.Out.Packets(wire.Requests) {
		p.deliver(wire.Header{Sender: e.Self, Terminal: e.Terminal, Route: wire.Route{Audience: wire.Requests}}, packet.Records)
	}
	e.Out.Reset()
	p.set("halt", "true")
	s.want()
	p.set("halt", "false")
	s.want("order")
}

// What the last primary's connector left unfinished, no other can finish.
func TestANewPrimaryDropsTheAnswersThatItOverheardInPart(t *testing.T) {
	p := newPath(t, relay.Options{})
	p.relay.SetEpoch(0)
	for _, a := range []wire.Audience{wire.Requests, wire.Responses} {
		seg := wire.Segment{First: 1, Shape: wire.ItemPart, Fragment: wire.Fragment{Length: wire.MaxBody}, Data: []byte{0}}
		p.relay.Record(p.now, &wire.Header{Route: wire.Route{Audience: a}}, wire.KindFrame, (&wire.Frame{Path: 1}).AppendWith(nil, seg))
	}
	before := p.relay.Counts().Bytes
	p.relay.SetEpoch(2)
	if before < 2*wire.MaxBody || p.relay.Counts().Bytes/wire.MaxBody != 1 {
		t.Errorf("it held %d bytes, and then %d; want only the request's", before, p.relay.Counts().Bytes)
	}
}

func TestRewritesCannotSwellAStream(t *testing.T) {
	large := make([]byte, wire.MaxBody)
	p := newPath(t, relay.Options{Processor: func(_ string, _ *settings.Snapshot, q *wire.Request) relay.Verdict {
		q.Body = large
		return relay.Verdict{Changed: true}
	}})
	s := p.open("desk", 1)[0]
	s.send(40, "x")
	got := 0
	for range 2000 {
		p.run(tick)
		got += len(s.read())
		if p.relay.Counts().Bytes > 20<<20 {
			t.Fatalf("the relay holds %d bytes", p.relay.Counts().Bytes)
		}
	}
	if got != 40 {
		t.Errorf("%d of 40 outcomes came", got)
	}
}

func TestChecksDoNotAllocate(t *testing.T) {
	p := newPath(t, relay.Options{Processor: func(_ string, _ *settings.Snapshot, q *wire.Request) relay.Verdict {
		return relay.Verdict{Changed: true, Exempt: len(q.Body) == 0}
	}})
	p.set("rate.desk", "100000")
	s, body, outcomes := p.open("desk", 1)[0], []byte("order"), 0
	round := func() {
		for i := 0; i < 200 && s.Fits(1, len(body)); i++ {
			s.request.Body = body[:i%5]
			s.Send(&s.request)
		}
		p.run(time.Millisecond)
		for _, _, _, ok := s.Read(); ok; _, _, _, ok = s.Read() {
			outcomes++
		}
		s.Acknowledge(p.now)
	}
	for range 500 {
		round()
	}
	if allocs := testing.AllocsPerRun(200, round); allocs > 0 || outcomes < 70000 {
		t.Errorf("%v allocations a round, over %d outcomes", allocs, outcomes)
	}
}
