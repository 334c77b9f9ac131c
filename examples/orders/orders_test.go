package main

import (
	"context"
	"io"
	"maps"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/understudytest"
)

// This is how to test a Processor, an upstream and a terminal of your own together.
func TestADeskTradesThroughAFailoverAndAHalt(t *testing.T) {
	cluster := understudytest.Start(t, understudytest.Options{
		Processor: check,
		Upstream:  func(ctx context.Context, cfg *config.Config) error { return runExchange(ctx, cfg, io.Discard) },
	})
	cluster.Set("app.max_quantity", "600")
	stream, err := cluster.Dial("desk-7").Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	d := newDesk(stream)
	trade := func(orders ...order) {
		t.Helper()
		var slips []slip
		for _, o := range orders {
			slips = append(slips, slip{o, time.Minute})
		}
		if err := d.trade(t.Context(), slips, func(int) {}); err != nil {
			t.Fatal(err)
		}
	}

	trade(order{limit, 1, 500}, order{market, 2, 601})
	cluster.KillPrimary()
	trade(order{market, 3, 500}, order{market, 4, 1})
	cluster.Set("halt", "true: market closed")
	trade(order{market, 5, -1}, order{cancel, 1, 0})

	if want := (book{{accepted, 1}: 1, {accepted, 3}: 1, {filled, 3}: 1, {cancelled, 1}: 1}); !maps.Equal(d.book, want) {
		t.Errorf("the book is %v, want %v", d.book, want)
	}
	want := map[string]int{"over the largest quantity": 1, "over the position limit": 1, "traffic is halted: market closed": 1}
	if !maps.Equal(d.rejected, want) {
		t.Errorf("rejected %v, want %v", d.rejected, want)
	}
}
