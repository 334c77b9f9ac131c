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

func TestAProcessorSeesTheHeadInEitherForm(t *testing.T) {
	const head = "\x00http1 POST /refunds\nStripe-Account: a\n\n"
	var saw string
	check := Processor(func(r *Request) Verdict {
		saw = r.Head.Method() + r.Head.Target() + r.Head.Header().Get("Stripe-Account")
		return Pass()
	}).adapt(zerolog.Nop())
	for _, c := range []struct{ head, body, want string }{{head, "450", "POST/refundsa"}, {"", head + "450", "POST/refundsa"}, {"", "450", ""}} {
		check("till", nil, &wire.Request{Head: []byte(c.head), Body: []byte(c.body)})
		if saw != c.want {
			t.Errorf("of %q and %q it saw %q", c.head, c.body, saw)
		}
	}
}
