package pair_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/arbitration"
	"github.com/understudy-ha/understudy/internal/machine/member"
	"github.com/understudy-ha/understudy/internal/machine/pair"
	"github.com/understudy-ha/understudy/internal/machine/relay"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

type party struct {
	machine.Machine
	member  *member.Member
	counter uint64
	slow    bool // Its disk syncs nothing.
	mute    bool // It says nothing of the settings but their digest.
}

type members struct {
	now mono.Time
	up  []*party
	// A request is processed once the one before it has been let go.
	processed int
}

func (c *members) run(d time.Duration) {
	const digest = wire.KindSettings + 5
	for range d / time.Millisecond {
		c.now = c.now.Add(time.Millisecond)
		for _, from := range c.up {
			m := from.member
			if !from.slow && !m.Stored.Batch.Empty() {
				batch := m.Stored.Batch.Cut()
				m.Settings.Durable(c.now, batch.Number(), &m.Stored)
			}
			from.Advance(c.now)
			for _, packet := range m.Out.Packets(wire.Control) {
				kept, records := wire.NewOutbox(1472), wire.Records(packet.Records)
				for kind, body, ok := records.Next(); ok; kind, body, ok = records.Next() {
					if !from.mute || kind < wire.KindSettings || kind == digest {
						kept.Add(member.ToMembers, kind, body)
					}
				}
				for _, packet := range kept.Packets(wire.Control) {
					from.counter++
					for _, to := range c.up {
						if to != from {
							to.Receive(c.now, &wire.Datagram{Header: wire.Header{Sender: m.Self, Counter: from.counter}, Records: packet.Records})
						}
					}
				}
			}
			m.Out.Reset()
		}
	}
}

// newEnvs returns a source of environments for the processes of one cluster.
func newEnvs() func() machine.Env {
	cfg := &config.Config{
		Upstream: config.Upstream{StreamTimeout: time.Minute}, Limits: config.Limits{Streams: 10, QueueBytes: 16 << 20},
		Failover: config.Failover{Beat: 10 * time.Millisecond, PrimaryMisses: 5, BackupMisses: 20, GrantValidity: 50 * time.Millisecond},
		Nodes:    []config.Node{{Name: "a"}, {Name: "b"}}, Arbiters: []config.Arbiter{{Name: "x", Weight: 1}},
	}
	r := rand.New(rand.NewPCG(1, 1))
	return func() machine.Env {
		return machine.Env{Config: cfg, Self: machine.RandomID(r), Rand: r, Out: wire.NewOutbox(1472)}
	}
}

// missHalt returns node a as primary with two requests, and the arbiter, which
// knows of a halt that a has missed and does not pass it on yet.
func missHalt(t *testing.T) (c *members, a *pair.Machine, x *party) {
	env, started := newEnvs(), time.Unix(1, 0)
	b, judge := pair.New(env(), 0, pair.Options{Name: "b", Started: started}), arbitration.New(env(), "x", started)
	x = &party{Machine: judge, member: judge.Member}
	c = &members{up: []*party{x, {Machine: b, member: b.Member}}}
	if _, err := b.Set(c.now, started, "halt", "true"); err != nil {
		t.Fatal(err)
	}
	c.run(200 * time.Millisecond)

	a = pair.New(env(), c.now, pair.Options{Name: "a", Started: started, Relay: relay.Options{
		Processor: func(string, *settings.Snapshot, *wire.Request) relay.Verdict {
			c.processed++
			return relay.Verdict{}
		}}})
	c.up[1], x.mute = &party{Machine: a, member: a.Member}, true
	frame, item := wire.Frame{Path: 1}, []byte{byte(wire.Run)}
	a.Relay.Record(c.now, &wire.Header{Route: wire.Route{Audience: wire.Requests}}, wire.KindFrame,
		frame.AppendWith(nil, wire.Segment{Shape: wire.ItemRun, First: 1, Data: wire.AppendItem(wire.AppendItem(nil, item), item)}))
	c.run(500 * time.Millisecond)
	if d := a.Relay.Depths(); !a.Primary() || d.Pending != 2 || c.processed != 1 {
		t.Fatalf("primary: %v, with %+v; want the requests held", a.Primary(), d)
	}
	return c, a, x
}

func TestANewPrimaryCatchesUpBeforeItForwards(t *testing.T) {
	for _, slowDisk := range []bool{false, true} {
		c, a, x := missHalt(t)
		x.mute, c.up[1].slow = false, slowDisk
		c.run(time.Second)
		if a.Relay.Counts().Rejected != 2 {
			t.Errorf("with a slow disk %v, the requests were not rejected", slowDisk)
		}
	}
}

func TestCatchingUpCannotStopTrafficForLong(t *testing.T) {
	c, a, _ := missHalt(t)
	c.run(700 * time.Millisecond)
	if c.processed != 2 {
		t.Errorf("it still waits for a member that does not answer: %+v", a.Relay.Depths())
	}
	c, a, _ = missHalt(t)
	c.up = c.up[1:]
	c.run(100 * time.Millisecond)
	if c.processed != 2 {
		t.Errorf("it still waits for a member that is down: %+v", a.Relay.Depths())
	}
}
