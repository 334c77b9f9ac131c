package sim

import (
	"math/rand/v2"
	"testing"
)

// FuzzBelowTheSeal alters records after they are opened, as a faulty holder of
// the key might. That voids the promises, but no machine may panic.
func FuzzBelowTheSeal(f *testing.F) {
	for seed := range uint64(260) {
		f.Add(seed, uint8(seed), []byte{1 << (seed % 8), 0, byte(seed / 100)})
	}
	f.Fuzz(func(_ *testing.T, seed uint64, offset uint8, flips []byte) {
		defer func() {
			if p := recover(); p != nil {
				if _, broken := p.(violation); !broken {
					panic(p)
				}
			}
		}()
		w := &world{rand: rand.New(rand.NewPCG(seed, seed)), Result: Result{Marks: map[string]int{}}}
		if seed >= 200 {
			w.backend = backend(seed % 3)
		}
		w.garble = func(records []byte) {
			if w.chance(0.1) {
				for i, flip := range flips {
					records[(int(offset)+i)%len(records)] ^= flip
				}
			}
		}
		w.build()
		w.weather()
	})
}
