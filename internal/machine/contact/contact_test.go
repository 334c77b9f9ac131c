package contact

import (
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

var (
	home      = netip.MustParseAddrPort("10.0.0.7:7000")
	elsewhere = netip.MustParseAddrPort("10.0.0.8:7000")
)

// A rig is a pair's node with nothing inside, and one terminal.
type rig struct {
	*testing.T
	m         *Machine
	out       *wire.Outbox
	now       mono.Time
	overheard bool
	header    wire.Header
	check     []byte // This is the body of the last check.
}

type idle struct{}

func (idle) Receive(mono.Time, *wire.Datagram) {}
func (idle) Advance(mono.Time) mono.Time       { return mono.Never }

func newRig(t *testing.T) *rig {
	r := &rig{T: t, out: wire.NewOutbox(1472), now: mono.Time(time.Hour)}
	r.header = wire.Header{Role: wire.FromTerminal, Route: wire.Route{Audience: wire.Requests}, Sender: wire.Sender{1}, Terminal: wire.NewTerminal("desk", 1)}
	none := new(settings.Snapshot)
	r.m = New(machine.Env{Out: r.out, Rand: rand.New(rand.NewPCG(1, 1))},
		Options{Overheard: func() bool { return r.overheard }, Settings: func() *settings.Snapshot { return none }}, idle{})
	return r
}

func (r *rig) hear(source netip.AddrPort, kind wire.Kind, body []byte) {
	r.header.Counter++
	r.m.Receive(r.now, &wire.Datagram{Header: r.header, Source: source, Records: wire.AppendRecord(nil, kind, body)})
}

// respond lets time pass, and checks where a response then goes. Zero is the group.
func (r *rig) respond(when string, after time.Duration, want netip.AddrPort) (copies int) {
	r.Helper()
	r.now = r.now.Add(after)
	r.out.Reset()
	r.out.Add(toTerminal(r.header.Sender.Address()), wire.KindOpened, nil)
	r.m.Advance(r.now)
	packets := r.out.Packets(wire.Responses)
	if p := packets[0]; p.Direct != want || p.Role != wire.ToTerminal || p.Terminal != r.header.Terminal || p.Trial != (after > trustFor) {
		r.Errorf("%s: the response has %+v, want it sent to %v", when, p.Delivery, want)
	}
	for _, p := range packets[1:] {
		records := wire.Records(p.Records)
		if kind, body, _ := records.Next(); kind == wire.KindCheck {
			r.check = append(r.check[:0], body...)
		} else if p.Delivery == (wire.Delivery{}) {
			copies++
		}
	}
	return copies
}

func TestUnicastIsUsedOnlyWhileItIsProven(t *testing.T) {
	r, group := newRig(t), netip.AddrPort{}
	r.hear(home, wire.KindPing, nil)
	r.respond("before the check", 0, group)
	r.hear(home, wire.KindCheckReply, make([]byte, 8))
	r.hear(elsewhere, wire.KindCheckReply, r.check)
	r.respond("after a wrong echo, and one from elsewhere", 0, group)
	r.hear(home, wire.KindCheckReply, r.check)
	r.respond("after the echo", 0, home)
	r.now = r.now.Add(checkEvery)
	r.hear(elsewhere, wire.KindPing, nil)
	r.respond("after a datagram from elsewhere", 0, home)
	r.respond("while the terminal is silent", time.Second, home)
	r.hear(home, wire.KindPing, nil)
	r.respond("after one missed check", 0, home)
	r.now = r.now.Add(checkWait)
	r.hear(home, wire.KindPing, nil)
	r.m.Advance(r.now)
	r.respond("after two", 0, group)
	r.hear(home, wire.KindCheckReply, r.check)
	r.respond("after a late echo", 0, home)
	r.respond("after a long silence, as a trial", trustFor+1, home)
}

func TestTheBackupGetsCopiesOnlyWhileItNeedsThem(t *testing.T) {
	r := newRig(t)
	r.hear(home, wire.KindPing, nil)
	for _, r.overheard = range []bool{false, true, false} {
		if copies := r.respond("unproven", 0, netip.AddrPort{}); (copies == 1) != r.overheard {
			t.Errorf("%d copies while overheard is %v", copies, r.overheard)
		}
	}
}

func TestABeaconIsPacedAndReachesBusyTerminalsFirst(t *testing.T) {
	const terminals = 1000
	r := newRig(t)
	for i := range terminals {
		r.header.Sender = wire.Sender{byte(i), byte(i >> 8)}
		r.header.Terminal = wire.NewTerminal(string(rune('a'+i)), 1)
		r.hear(home, wire.KindPing, nil)
	}
	r.m.Advance(r.now)
	r.now = r.now.Add(2 * busyFor)
	r.header.Sender, r.header.Terminal = wire.Sender{5}, wire.NewTerminal("f", 1)
	r.hear(home, wire.KindPing, nil)
	r.out.Reset()
	r.out.Add(toTerminal(wire.Everyone), wire.KindBeacon, nil)
	told := map[wire.Address]bool{}
	for r.now != mono.Never {
		r.now = r.m.Advance(r.now)
		packets := r.out.Packets(wire.Responses)
		if len(packets) > busyBatch || len(told) == 0 && packets[0].To != r.header.Sender.Address() {
			t.Fatalf("a step has %d packets, the first for %x", len(packets), packets[0].To)
		}
		for _, p := range packets {
			told[p.To] = true
		}
		r.out.Reset()
	}
	if len(told) != terminals {
		t.Errorf("%d terminals were told", len(told))
	}
}
