package sim

import (
	"time"

	"github.com/understudy-ha/understudy/internal/wire"
)

// meetGreedyTerminal has a terminal take all that it can of a small limit, and read
// nothing. The others must be served meanwhile, and the greedy one once it reads.
func (w *world) meetGreedyTerminal() {
	const streams, requests = 8, 12
	if !w.hasSmallLimit() || w.plan.largest > 3000 || !w.chance(0.3) {
		return
	}
	w.logf("a greedy terminal comes")
	g := newTerminal(w, "greedy")
	g.greedy, g.hoarding, g.quota, g.resumer = true, true, 0, nil
	w.network.init(w)
	g.start()
	for len(g.users) < streams {
		g.users = append(g.users, &user{t: g})
	}
	for _, u := range g.users {
		u.want(requests)
	}
	w.pass(200 * time.Millisecond)
	w.markShares(w.upstream.machine.AtShare())
	for _, n := range w.quorum {
		if n.up {
			w.markShares(n.quorum.AtShare())
		}
	}
	for _, t := range w.terminals {
		t.finish()
	}
	w.await(patience, w.unfinished)

	g.hoarding = false
	g.finish()
	w.await(patience, g.unfinished)
	w.await(patience, w.undelivered)
}

func (w *world) hasSmallLimit() bool {
	return w.cfg.Limits.Streams < 1000 || w.plan.quorum > 0 && w.cfg.Quorum.BacklogBytes < 1<<30
}

func (w *world) markShares(list []wire.AtShare) {
	for _, s := range list {
		if s.Terminal == "greedy" {
			w.mark("a greedy terminal at its share of " + s.Limit.String())
		}
	}
}
