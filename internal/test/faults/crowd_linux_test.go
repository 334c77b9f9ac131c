package faults

import (
	"fmt"
	"log"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/route"
	"github.com/understudy-ha/understudy/internal/driver/transport"
	"github.com/understudy-ha/understudy/internal/keyring"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/presence"
	"github.com/understudy-ha/understudy/internal/machine/sender"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/mcast"
)

// A crowd is many terminals on one goroutine and one set of sockets. Each has its
// own key, address and machines, so a node cannot tell it from as many processes.
// Those would take the cores that the nodes under test need.

// crowdConfig makes the test binary a crowd of terminals, for the cluster in that file.
const crowdConfig = "UNDERSTUDY_TEST_CROWD"

// A till is one terminal of a crowd. It sends its name once a second.
type till struct {
	keys   seal.Keys
	opener *seal.Opener
	sealer *seal.Sealer
	out    *wire.Outbox
	stream *sender.Stream
	machine.Machine
	sendAt, wakeAt mono.Time
}

func (t *till) DataKeys() wire.Keyring { return t.keys.DataIDs() }
func (t *till) Joined() uint8          { return 1 << wire.Responses }

func newTill(cfg *config.Config, key seal.TerminalKey) (*till, wire.Address) {
	rnd, now := rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())), mono.Now()
	keys, salt := seal.Keys{Terminal: key}, machine.RandomSalt(rnd)
	t := &till{keys: keys, opener: seal.NewOpener(cfg.Cluster, salt, keys), sealer: seal.NewSealer(cfg.Cluster, salt, keys)}
	t.out, t.sendAt = wire.NewOutbox(t.sealer.OutboxSize(cfg.Network.MTU)), now.Add(rand.N(time.Second))
	env := machine.Env{Config: cfg, Self: keys.Self(salt), Terminal: key.Terminal, Rand: rnd, Out: t.out}
	m := sender.New(env, sender.ByGroup())
	t.stream, t.wakeAt = m.Open(now, 1, func() {}), t.sendAt
	t.Machine = presence.New(env, presence.Options{Party: wire.PartyTerminal, Name: key.Name, Send: []wire.Audience{wire.Requests}, Host: t}, m)
	return t, env.Self.Address()
}

// turn fails on any outcome but the echo of the till's name.
func (t *till) turn(now mono.Time) error {
	name := t.keys.Terminal.Name
	switch t.stream.State() {
	case sender.Refused:
		return fmt.Errorf("%s: %s", name, t.stream.Refusal().Reason)
	case sender.Open:
		if kind, _, body, ok := t.stream.Read(); ok {
			if kind != wire.Replied || string(body) != name {
				return fmt.Errorf("%s got %q, of kind %d", name, body, kind)
			}
			t.stream.Acknowledge(now)
		}
		if now >= t.sendAt && t.stream.Fits(1, len(name)) {
			t.stream.Send(&wire.Request{Body: []byte(name)})
		}
	default:
	}
	if now >= t.sendAt {
		t.sendAt = now.Add(time.Second)
	}
	t.wakeAt = min(t.Advance(now), t.sendAt)
	return nil
}

// runCrowd runs a till for each of the key files, until one fails.
func runCrowd(path string, files []string) error {
	cfg, err := config.Load(path)
	if err != nil {
		return err
	}
	network, sockets, err := openCrowdSockets(cfg)
	if err != nil {
		return err
	}
	var tills []*till
	byAddress := map[wire.Address]*till{}
	for _, file := range files {
		key, err := keyring.LoadTerminal(file)
		if err != nil {
			return err
		}
		t, address := newTill(cfg, key)
		tills, byAddress[address] = append(tills, t), t
	}
	log.Print("the crowd has started")
	for batch := mcast.NewBatch(64); ; {
		next := mono.Never
		for _, t := range tills {
			if now := mono.Now(); now >= t.wakeAt {
				if err := t.turn(now); err != nil {
					return err
				}
				for _, b := range t.sealer.Seal(t.out) {
					// A send that fails is a loss like any other.
					_ = sockets.Out[wire.Requests].Write([]mcast.Burst{{To: cfg.Network.RequestGroup, Data: b.Data, Size: b.Size}})
				}
			}
			next = min(next, t.wakeAt)
		}
		network.SetDeadline(next.Clock())
		network.Wait()
		for _, in := range sockets.In {
			for i := range in.Read(batch) {
				var d wire.Datagram
				data, _ := batch.Datagram(i)
				d.Decode(data)
				if t, now := byAddress[d.To], mono.Now(); t != nil && t.opener.Open(now, data, &d) == seal.Opened {
					t.Receive(now, &d)
					t.wakeAt = now
				}
			}
		}
	}
}

func openCrowdSockets(cfg *config.Config) (transport.Transport, *transport.Sockets, error) {
	network, err := transport.New(cfg)
	if err != nil {
		return nil, nil, err
	}
	link, err := network.Link()
	if err != nil {
		return nil, nil, err
	}
	sockets := transport.NewSockets(network, link)
	endpoints := route.New(cfg, netip.AddrPort{}).Endpoints(link.Addr, []wire.Audience{wire.Responses}, []wire.Audience{wire.Requests})
	return network, sockets, sockets.Open(endpoints, wire.Everyone)
}
