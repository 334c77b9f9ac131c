package seal

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/understudy-ha/understudy/internal/wire"
)

var (
	deskA, deskB = wire.NewTerminal("desk-a", 1), wire.NewTerminal("desk-b", 1)
	requests     = wire.Route{Audience: wire.Requests}
)

func issuedTo(t wire.Terminal) Keys { return Keys{Terminal: keys.Data.Send.Issue(t)} }

func record(s *Sealer, route wire.Route, d wire.Delivery, kind wire.Kind, body []byte) []byte {
	out := wire.NewOutbox(1400)
	out.AddPacket(route, d, wire.AppendRecord(nil, kind, body))
	return slices.Clone(s.Seal(out)[0].Data)
}

func ping(s *Sealer) []byte { return record(s, requests, wire.Delivery{}, wire.KindPing, nil) }

func TestATerminalsKeyAllowsOnlyItsOwnRecords(t *testing.T) {
	node, b := NewOpener(7, opening, keys), NewSealer(7, sender, issuedTo(deskB))
	var d wire.Datagram
	if v := node.Open(tick(), ping(b), &d); v != Opened || d.Role != wire.FromTerminal || d.Terminal != deskB {
		t.Fatalf("its own ping: %v, from %+v", v, d.Terminal)
	}
	closing := func(owner wire.Terminal) []byte {
		return (&wire.Notice{StreamHeader: wire.StreamHeader{Stream: owner.Stream(wire.StreamID{1})}}).AppendTo(nil)
	}
	for what, c := range map[string]struct {
		audience wire.Audience
		kind     wire.Kind
		owner    wire.Terminal
		want     Verdict
	}{
		"closing its own stream":     {wire.Requests, wire.KindClose, deskB, Opened},
		"closing another's":          {wire.Requests, wire.KindClose, deskA, Forbidden},
		"closing a data key's":       {wire.Requests, wire.KindClose, wire.NewTerminal("desk-b", 0), Forbidden},
		"a record of the upstream's": {wire.Requests, wire.KindRefused, deskB, Forbidden},
		"a forward":                  {wire.Forwards, wire.KindClose, deskB, Forbidden},
		"a confirm":                  {wire.Confirms, wire.KindClose, deskB, Forbidden},
		"a response":                 {wire.Responses, wire.KindBeacon, deskB, Forbidden},
	} {
		expect(t, what, verdict(node, record(b, wire.Route{Audience: c.audience}, wire.Delivery{}, c.kind, closing(c.owner))), c.want)
	}
	for _, as := range []wire.Terminal{deskA, wire.NewTerminal("desk-b", 2), wire.NewTerminal("desk-b", 0)} {
		disguised := issuedTo(deskB)
		disguised.Terminal.Terminal = as
		expect(t, "under another name or generation", verdict(node, ping(NewSealer(7, wire.Salt{9}, disguised))), Forged)
	}

	out := wire.NewOutbox(1400)
	for _, kind := range []wire.Kind{wire.KindBeacon, wire.KindPing, wire.KindProbeReply, wire.KindListen} {
		out.Add(requests, kind, []byte{byte(kind)})
	}
	expect(t, "a mixture", node.Open(tick(), b.Seal(out)[0].Data, &d), Opened)
	if want := wire.AppendRecord(wire.AppendRecord(nil, wire.KindPing, []byte{28}), wire.KindListen, []byte{22}); !slices.Equal(d.Records, want) {
		t.Errorf("of the mixture, %x is left", d.Records)
	}
}

func TestOnlyItsTerminalOpensAResponse(t *testing.T) {
	a := issuedTo(deskA)
	response := record(NewSealer(7, opening, keys), wire.Route{Audience: wire.Responses, To: a.Self(sender).Address()},
		wire.Delivery{Role: wire.ToTerminal, Terminal: deskA, Key: a.Terminal.From}, wire.KindBeacon, nil)
	disguised := issuedTo(deskB)
	disguised.Terminal.Terminal = deskA
	backup := NewOpener(7, wire.Salt{3}, keys)
	backup.Overhear[wire.Responses] = true
	expect(t, "another terminal with its salt", verdict(NewOpener(7, sender, issuedTo(deskB)), response), ForAnother)
	expect(t, "another with its salt and name", verdict(NewOpener(7, sender, disguised), response), Forged)
	expect(t, "a backup, since the terminal could have made it", verdict(backup, response), ForAnother)
	expect(t, "the terminal", verdict(NewOpener(7, sender, a), response), Opened)
}

func TestOneTerminalCannotPushAnotherOutOfMemory(t *testing.T) {
	node, b := NewOpener(7, opening, keys), issuedTo(deskB)
	first := ping(NewSealer(7, sender, issuedTo(deskA)))
	expect(t, "the first", verdict(node, first), Opened)
	_, limit := deskB.Group()
	for i := range 4 * limit {
		expect(t, "a new process", verdict(node, ping(NewSealer(7, wire.Salt{1, byte(i), byte(i >> 8)}, b))), Opened)
	}
	if node.peers.Len() != 1+limit {
		t.Errorf("%d senders are remembered", node.peers.Len())
	}
	expect(t, "the first again", verdict(node, first), Replayed)
}

func TestStrangersCostOnlyTheirSourcesBudget(t *testing.T) {
	node, known, now := NewOpener(7, opening, keys), NewSealer(7, sender, issuedTo(deskA)), tick()
	open := func(source string, datagram []byte) Verdict {
		return node.Open(now, datagram, &wire.Datagram{Source: netip.MustParseAddrPort(source)})
	}
	stranger := func(n int) []byte { return ping(NewSealer(7, wire.Salt{5, byte(n)}, issuedTo(deskB))) }
	expect(t, "before the flood", open("10.0.0.1:1", ping(known)), Opened)
	for n := range budgetDerivations - 1 {
		expect(t, "within the budget", open("10.0.0.1:1", stranger(n)), Opened)
	}
	expect(t, "beyond it", open("10.0.0.1:1", stranger(200)), Throttled)
	expect(t, "a known sender", open("10.0.0.1:1", ping(known)), Opened)
	known.dataCounter = 1 << phaseBits
	expect(t, "its next phase", open("10.0.0.1:1", ping(known)), Opened)
	expect(t, "another source", open("10.0.0.2:1", stranger(200)), Opened)
	now = tick()
	expect(t, "later", open("10.0.0.1:1", stranger(201)), Opened)
}

// A derivation allocates, so this shows that there is none either.
func TestKnownTerminalsCostNoAllocation(t *testing.T) {
	node, nodeSealer := NewOpener(7, opening, keys), NewSealer(7, opening, keys)
	desks := []*Sealer{NewSealer(7, sender, issuedTo(deskA)), NewSealer(7, sender, issuedTo(deskB))}
	out, body := wire.NewOutbox(1400), wire.AppendRecord(nil, wire.KindPing, nil)
	var d wire.Datagram
	if n := testing.AllocsPerRun(100, func() {
		for _, desk := range desks {
			out.AddPacket(requests, wire.Delivery{}, body)
			expect(t, "a request", node.Open(tick(), desk.Seal(out)[0].Data, &d), Opened)
			out.AddPacket(wire.Route{Audience: wire.Responses, To: d.Sender.Address()}, wire.Delivery{Role: wire.ToTerminal, Terminal: d.Terminal, Key: d.Key}, body)
			nodeSealer.Seal(out)
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
