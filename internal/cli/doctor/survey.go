package doctor

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/driver/wiretap"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// So many tries tell a blocked path from a lossy one, and outlast a join.
	rounds    = 12
	roundTime = 50 * time.Millisecond
	// maxStrangers bounds the sources of unreadable datagrams that are reported.
	maxStrangers = 8
)

// A size is how large a datagram a path has been seen to carry.
type size int

const (
	nothing size = iota
	small
	full
)

// A peer is a member or the upstream, and what has passed between it and us.
type peer struct {
	title, name  string
	party        wire.Party
	node         netip.AddrPort  // Only a quorum's node has one.
	hears, sends []wire.Audience // They include only the audiences that we have keys for.

	to, from [wire.Audiences]size
	address  netip.Addr
	presence *wire.Presence
	sendsKey [wire.Audiences]wire.KeyID
}

// A stranger sends on our groups what we cannot open.
type stranger struct {
	address netip.Addr
	verdict seal.Verdict
	control bool
	id      uint32 // It is that of its key, its cluster or its version.
}

// A survey pings on every group, and each peer answers each ping on every group.
type survey struct {
	tap       *wiretap.Tap
	peers     []*peer
	strangers []stranger
	opened    [wire.Audiences]bool // Something on the group was sealed with a key of ours.
	sendErr   error
	// The nodes tell these to a holder of an issued key.
	checkedBy map[netip.Addr]bool
	revoked   bool
}

func (d *doctor) newSurvey() *survey {
	s, cfg := &survey{tap: d.tap, checkedBy: map[netip.Addr]bool{}}, d.cfg
	groups := wiretap.Groups(d.keys)
	hears, sends := d.mode.nodePaths(groups)
	if d.keys.Terminal.Issued() { // Its key goes only one way on each group.
		hears = slices.DeleteFunc(slices.Clone(hears), func(a wire.Audience) bool { return a == wire.Responses })
		sends = slices.DeleteFunc(slices.Clone(sends), func(a wire.Audience) bool { return a == wire.Requests })
	}
	for _, n := range cfg.Nodes {
		if cfg.IsQuorum() && !n.Address.IsValid() {
			continue // Its name has been reported.
		}
		s.peers = append(s.peers, &peer{title: "node " + n.Name, name: n.Name, node: n.Address, hears: hears, sends: sends})
	}
	if control := []wire.Audience{wire.Control}; slices.Contains(groups, wire.Control) {
		for _, a := range cfg.Arbiters {
			s.peers = append(s.peers, &peer{title: "arbiter " + a.Name, name: a.Name, hears: control, sends: control})
		}
	}
	if slices.Contains(groups, wire.Confirms) && cfg.Upstream.Address.IsValid() {
		s.peers = append(s.peers, &peer{title: "upstream", party: wire.PartyUpstream, hears: []wire.Audience{wire.Forwards}, sends: []wire.Audience{wire.Confirms}})
	}
	return s
}

// run keeps the sizes apart in time, or a small datagram could be padded to match a full one.
func (s *survey) run(ctx context.Context) {
	for _, want := range []size{small, full} {
		for range rounds {
			s.ping(want)
			s.tap.Listen(ctx, roundTime, s.hear)
			if !slices.ContainsFunc(s.peers, func(p *peer) bool { return !p.passes(want) }) {
				break
			}
		}
	}
}

func (s *survey) ping(want size) {
	body := (&wire.Ping{Full: want == full}).AppendTo(nil)
	if want == full {
		body = s.tap.Out.Fill(body)
	}
	for a := range wire.Audience(wire.Audiences) {
		if slices.ContainsFunc(s.peers, func(p *peer) bool { return slices.Contains(p.hears, a) }) {
			s.tap.Out.Add(wire.Route{Audience: a}, wire.KindPing, body)
		}
	}
	if err := s.tap.Flush(); err != nil {
		s.sendErr = err
	}
}

func (s *survey) hear(h *wiretap.Heard) {
	other := stranger{h.Source.Addr(), h.Verdict, h.Group == wire.Control, uint32(h.Key)}
	if h.Verdict == seal.OtherCluster {
		other.id, other.control = h.Cluster, false
	}
	if h.Verdict == seal.OtherVersion {
		other.id, other.control = uint32(h.Version), false
	}
	if (h.Verdict == seal.UnknownKey || h.Verdict == seal.OtherCluster || h.Verdict == seal.OtherVersion) && len(s.strangers) < maxStrangers && !slices.Contains(s.strangers, other) {
		s.strangers = append(s.strangers, other)
	}
	for kind, body, ok := h.Records.Next(); ok; kind, body, ok = h.Records.Next() {
		s.opened[h.Group] = true
		var hello wire.Hello
		var presence wire.Presence
		switch {
		// What flows anyway shows the way in, even if our pings do not get out.
		case kind == wire.KindHello && hello.Decode(body):
			s.find(wire.PartyMember, string(hello.Name)).heard(h, small)
		case kind == wire.KindCheck:
			s.checkedBy[h.Source.Addr()] = true
		case kind == wire.KindRevoked && h.Role == wire.ToTerminal:
			s.revoked = true
		case kind == wire.KindProbeReply:
			s.find(wire.PartyUpstream, "").heard(h, small)
		case kind == wire.KindPresence && h.Answers && presence.Decode(body):
			carried, p := small, s.find(presence.Party, presence.Name)
			if presence.Full {
				carried = full
			}
			p.heard(h, carried)
			p.presence, p.to[presence.Heard] = &presence, max(p.to[presence.Heard], carried)
		}
	}
}

// find returns a peer that nobody looks at if the file has no such one.
func (s *survey) find(party wire.Party, name string) *peer {
	if i := slices.IndexFunc(s.peers, func(p *peer) bool { return p.party == party && p.name == name }); i >= 0 {
		return s.peers[i]
	}
	return &peer{}
}

func (p *peer) heard(h *wiretap.Heard, carried size) {
	p.from[h.Group], p.address, p.sendsKey[h.Group] = max(p.from[h.Group], carried), h.Source.Addr(), h.Key
}

// listens is false for the response group at a primary, which does not join it.
func (p *peer) listens(a wire.Audience) bool {
	return a != wire.Responses || p.presence == nil || p.presence.Joined&(1<<a) != 0
}

func (p *peer) passes(want size) bool {
	return !slices.ContainsFunc(p.hears, func(a wire.Audience) bool { return p.listens(a) && p.to[a] < want }) &&
		!slices.ContainsFunc(p.sends, func(a wire.Audience) bool { return p.from[a] < want })
}
