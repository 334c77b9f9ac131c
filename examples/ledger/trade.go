package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/understudy-ha/understudy/terminal"
)

// A trade is the show's load. Its customers note what they are told, for the audit.
type trade struct {
	customers []*customer
	opening   int64 // Each account began with so many cents.
	running   sync.WaitGroup
	stopping  atomic.Bool
	orders    atomic.Int64

	mu       sync.Mutex
	gained   map[string]int64    // It is by owner, according to the replies.
	expiring map[string][]uint64 // These holds of each owner were not captured.
	counts   map[string]int
	err      error
}

func startTrade(ctx context.Context, customers []*customer) *trade {
	t := &trade{customers: customers, opening: openingCents, gained: map[string]int64{}, expiring: map[string][]uint64{}, counts: map[string]int{}}
	for i, c := range customers {
		t.running.Go(func() {
			dice := rand.New(rand.NewPCG(uint64(i), 1))
			for n := 0; !t.stopping.Load(); n++ {
				o := order{Verb: "transfer", To: owners[dice.IntN(len(owners))], Cents: 1 + dice.Int64N(largestCents*11/10)}
				t.pay(ctx, c, n, o)
			}
		})
	}
	return t
}

// pay makes every fifth payment by a hold, and leaves half of the holds to expire.
func (t *trade) pay(ctx context.Context, c *customer, n int, o order) {
	key := strconv.Itoa(n)
	if n%5 == 0 {
		o.Verb, o.For = "hold", 20*time.Millisecond
	}
	r, ok := t.place(ctx, c, key, o)
	if !ok {
		return
	}
	paid := o.Verb == "transfer"
	if n%10 == 0 {
		_, paid = t.place(ctx, c, key+" capture", order{Verb: "capture", Hold: r.Hold})
	} else if n%7 == 0 {
		_, _ = c.place(ctx, key, o) // If this repeat ran, the audit would fail.
		t.count("repeated under the same key")
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if paid {
		t.gained[c.Name()] -= o.Cents
		t.gained[o.To] += o.Cents
	} else {
		t.expiring[c.Name()] = append(t.expiring[c.Name()], r.Hold)
	}
}

// place ends the trade on any outcome but a reply or a rejection.
func (t *trade) place(ctx context.Context, c *customer, key string, o order) (_ receipt, ok bool) {
	r, err := c.place(ctx, key, o)
	t.orders.Add(1)
	switch rejected, isRejection := errors.AsType[*terminal.RejectedError](err); {
	case err == nil:
		t.count(o.Verb + "s")
	case isRejection:
		t.count("rejected: " + rejected.Reason)
	case !t.stopping.Swap(true):
		t.err = err
	}
	return r, err == nil
}

func (t *trade) count(what string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what]++
}

// awaitMore lets the trade go on for a while, and returns the orders so far.
func (t *trade) awaitMore() int64 {
	for goal := t.orders.Load() + 500; t.orders.Load() < goal && !t.stopping.Load(); {
		time.Sleep(time.Millisecond)
	}
	return t.orders.Load()
}

func (t *trade) stop() error {
	t.stopping.Store(true)
	t.running.Wait()
	return t.err
}

// audit checks that each hold that was left has expired once, and that each balance follows from the replies.
func (t *trade) audit(ctx context.Context) error {
	fmt.Println("\nOrders")
	for _, what := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Printf("  %6d  %s\n", t.counts[what], what)
	}
	fmt.Println("\nAccount  Balance  By the replies  Holds expired")
	var total int64
	for _, c := range t.customers {
		expiring := t.expiring[c.Name()]
		for _, id := range expiring {
			if notice, err := c.nextExpiry(ctx); err != nil || notice.Hold != id {
				return errors.Join(fmt.Errorf("the audit failed: %s was told of hold %d in place of %d", c.Name(), notice.Hold, id), err)
			}
		}
		r, err := c.place(ctx, "", order{Verb: "balance"})
		if err != nil {
			return err
		}
		want := t.opening + t.gained[c.Name()]
		fmt.Printf("%-7s  %7d  %14d  %13d\n", c.Name(), r.Balance, want, len(expiring))
		if r.Balance != want || r.Held != 0 || r.Balance < -overdraftCents {
			return fmt.Errorf("the audit failed: %s has %+v", c.Name(), r)
		}
		total += r.Balance
	}
	if paidIn := t.opening * int64(len(t.customers)); total != paidIn {
		return fmt.Errorf("the audit failed: %d cents were paid in, and the accounts hold %d", paidIn, total)
	}
	fmt.Printf("\nThe money adds up: the accounts hold the %d cents that were paid in.\n", total)
	return nil
}
