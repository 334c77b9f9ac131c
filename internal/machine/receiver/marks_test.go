package receiver

import (
	"math/rand/v2"
	"testing"

	"github.com/understudy-ha/understudy/internal/wire"
)

// Each connector marks its own rounds, knowing nothing of the earlier ones. In whatever order
// the marks come, and however often, they must never bound too low, and must end exact.
func TestMarksAddUpInAnyOrder(t *testing.T) {
	const newest = 100
	for seed := range uint64(2000) {
		rnd := rand.New(rand.NewPCG(seed, 0))
		var told []mark
		var startedBy []wire.Seq // For each round, it has the last request started in it or before.
		var started wire.Seq
		for n := range 1 + rnd.IntN(8) {
			m := mark{first: wire.Round(len(startedBy)), through: wire.Seq(rnd.IntN(2) * rnd.IntN(newest)), before: wire.Seq(min(n, 1) * newest)}
			m.last = m.first + wire.Round(rnd.IntN(2))
			started = max(started, m.through)
			for range m.last - m.first + 1 {
				startedBy = append(startedBy, started)
			}
			told = append(told, m, m)
		}
		rnd.Shuffle(len(told), func(i, j int) { told[i], told[j] = told[j], told[i] })
		var nodes [2]marks
		for _, m := range told {
			from := rnd.IntN(2)
			nodes[from].add(m)
			for _, held := range nodes[from] {
				if held.bound() < startedBy[held.last] {
					t.Fatalf("seed %d: %+v is below request %d, which has started", seed, held, startedBy[held.last])
				}
				if rnd.IntN(3) == 0 {
					nodes[1-from].add(held)
				}
			}
		}
		for _, m := range nodes[1] {
			nodes[0].add(m)
		}
		if all := nodes[0]; len(all) != 1 || int(all[0].last) != len(startedBy)-1 || all[0].bound() != started {
			t.Fatalf("seed %d: %+v add up to %+v, and not to request %d", seed, told, all, started)
		}
	}
}
