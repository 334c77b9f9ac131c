package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// onEachShape gives the script a sound cluster of each kind, whose terminal sends large requests.
func onEachShape(t *testing.T, script func(w *world)) {
	t.Helper()
	for name, p := range map[string]plan{"pair": {}, "connector": {connector: true}, "quorum": {quorum: 3, span: 1 << 20}} {
		t.Run(name, func(t *testing.T) {
			w := &world{rand: rand.New(rand.NewPCG(1, 1)), Result: Result{Marks: map[string]int{}}}
			defer func() {
				if p := recover(); p != nil {
					t.Fatalf("at %v: %v", time.Duration(w.now), p)
				}
			}()
			p.terminals, p.streams, p.window, p.largest, p.inbox = 1, 1, 8, 5000, 4000
			w.startCalm(p, time.Minute)
			script(w)
		})
	}
}

// expectNarrow waits until a node reports just these paths.
func (n *nodeParty) expectNarrow(want ...report.NarrowPath) {
	n.w.await(3*time.Second, func() string {
		if got := n.assembled.Paths.Narrow(); !slices.Equal(got, want) {
			return fmt.Sprintf("%s reports %v, not %v", n.name, got, want)
		}
		return ""
	})
}

func TestANarrowPathIsFoundOnEachHopAndWidensWhenMended(t *testing.T) {
	onEachShape(t, func(w *world) {
		terminal := w.terminals[0]
		for _, n := range w.nodes {
			other := w.nodes[0]
			if other == n {
				other = w.nodes[1]
			}
			titles := map[*host]string{terminal.host: "terminal t0", other.host: "node " + other.name, w.upstream.host: "the upstream"}
			for _, peer := range []*host{terminal.host, other.host, w.upstream.host} {
				if peer == w.upstream.host && w.plan.connector {
					continue
				}
				for _, way := range [][2]*host{{n.host, peer}, {peer, n.host}} {
					w.network.narrow(way[0], way[1], 1420)
					n.expectNarrow(report.NarrowPath{Peer: titles[peer], MTU: 1400})
					w.network.narrow(way[0], way[1], 0)
					n.expectNarrow()
				}
			}
		}
		w.pass(3 * time.Second)
		for _, h := range w.hosts {
			for _, route := range h.routes() {
				if h.out.RoomFor(route) != h.out.Room() {
					w.fail("%s still limits its datagrams to %+v", h.name, route)
				}
			}
		}
	})
}

func (h *host) routes() (list []wire.Route) {
	for a := range wire.Audience(wire.Audiences) {
		for _, other := range h.w.hosts {
			list = append(list, wire.Route{Audience: a, To: other.self.Address()})
		}
	}
	return list
}

func TestLargeRequestsSoonPassWhenEveryPathNarrows(t *testing.T) {
	onEachShape(t, func(w *world) {
		w.pass(time.Second)
		for _, from := range w.hosts {
			for _, to := range w.hosts {
				w.network.narrow(from, to, 600)
			}
		}
		swaps := w.swaps
		w.terminals[0].users[0].want(50)
		w.terminals[0].finish()
		w.await(2*time.Second, w.unfinished)
		if w.swaps != swaps {
			w.fail("the roles swapped")
		}
	})
}

func TestStrayLossShrinksNoDatagram(t *testing.T) {
	onEachShape(t, func(w *world) {
		w.storm, w.plan.loss = true, 0.2
		for range 400 {
			w.terminals[0].users[0].want(1)
			w.pass(50 * time.Millisecond)
			for _, n := range w.nodes {
				if narrow := n.assembled.Paths.Narrow(); len(narrow) > 0 {
					w.fail("%s reports %v", n.name, narrow)
				}
			}
		}
	})
}
