// Package route finds the hosts behind a route where there is no multicast.
// The real loop and the simulator share it.
//
// A party answers from the socket that it was addressed on, so the way to a
// process is wherever its newest authentic datagram came from.
package route

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// A party that asks is among "everyone" for this long after it was heard.
	lately = time.Second
	forget = 30 * time.Second
)

// Reverse returns the audience that answers a. The two share a socket.
func Reverse(a wire.Audience) wire.Audience {
	return [wire.Audiences]wire.Audience{
		wire.Control: wire.Control, wire.Requests: wire.Responses, wire.Responses: wire.Requests,
		wire.Forwards: wire.Confirms, wire.Confirms: wire.Forwards,
	}[a]
}

// Listening returns where the node with the given address hears an audience.
// Port zero is any.
func Listening(node netip.AddrPort, a wire.Audience) netip.AddrPort {
	switch a {
	case wire.Requests:
		return node
	case wire.Control:
		return netip.AddrPortFrom(node.Addr(), node.Port()+1)
	default:
		return netip.AddrPortFrom(node.Addr(), 0)
	}
}

type sighting struct {
	source  netip.AddrPort
	at      mono.Time
	counter uint64
}

// A Book is one process's knowledge of where the others are.
type Book struct {
	cfg     *config.Config
	self    netip.AddrPort
	file    []netip.AddrPort
	heard   [wire.Audiences]map[wire.Address]sighting // By the audience that reaches them.
	sweepAt mono.Time
	found   []netip.AddrPort
}

// NewBook returns an empty book. Self is zero but for a node.
func NewBook(cfg *config.Config, self netip.AddrPort) *Book {
	b := &Book{cfg: cfg, self: self, file: cfg.NodeAddresses()}
	for a := range b.heard {
		b.heard[a] = map[wire.Address]sighting{}
	}
	return b
}

// Note remembers where an authentic datagram came from, unless it is an old one:
// anybody can send a recording, from anywhere.
func (b *Book) Note(now mono.Time, d *wire.Datagram) {
	if heard, from := b.heard[Reverse(d.Audience)], d.Sender.Address(); d.Counter > heard[from].counter {
		heard[from] = sighting{d.Source, now, d.Counter}
	}
	if now >= b.sweepAt {
		b.sweepAt = now.Add(forget)
		for _, heard := range b.heard {
			maps.DeleteFunc(heard, func(_ wire.Address, s sighting) bool { return now.Sub(s.at) > forget })
		}
	}
}

// Find returns where to send a datagram, valid until the next call. The roster
// names nodes besides those in the file.
func (b *Book) Find(now mono.Time, route wire.Route, roster wire.Roster) []netip.AddrPort {
	b.found = b.found[:0]
	a := route.Audience
	switch s, known := b.heard[a][route.To]; {
	case a == wire.Forwards:
		b.found = append(b.found, b.cfg.Upstream.Address)
	case known:
		b.found = append(b.found, s.source)
	case a == wire.Control || a == wire.Requests:
		b.addNodes(a, b.file)
		b.addNodes(a, roster)
	case route.To == wire.Everyone:
		for _, s := range b.heard[a] {
			if now.Sub(s.at) <= lately {
				b.found = append(b.found, s.source)
			}
		}
		slices.SortFunc(b.found, netip.AddrPort.Compare)
		b.found = slices.Compact(b.found)
	}
	return b.found
}

func (b *Book) addNodes(a wire.Audience, nodes []netip.AddrPort) {
	for _, node := range nodes {
		if to := Listening(node, a); node != b.self && !slices.Contains(b.found, to) {
			b.found = append(b.found, to)
		}
	}
}
