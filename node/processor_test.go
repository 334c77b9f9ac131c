package node

import (
	"testing"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/wire"
)

func TestAProcessorCostsNoAllocation(t *testing.T) {
	process := Processor(func(r *Request) Verdict {
		r.Setting("limit")
		switch len(r.Body) {
		case 0:
			return Pass().Exempt()
		case 1:
			return Reject("too short")
		}
		return Rewrite(append(append(r.Buffer(), r.Terminal...), r.Body...))
	}).adapt(zerolog.Nop())
	live, body, q := new(settings.Snapshot), make([]byte, 10_000), new(wire.Request)
	allocs := testing.AllocsPerRun(100, func() {
		for _, size := range []int{0, 1, len(body)} {
			*q = wire.Request{Body: body[:size]}
			process("desk", live, q)
		}
	})
	if allocs > 0 || len(q.Body) != len("desk")+len(body) {
		t.Errorf("%v allocations, and a rewrite of %d bytes", allocs, len(q.Body))
	}
}
