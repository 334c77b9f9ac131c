package main

import (
	"strings"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/understudytest"
)

// openBank starts a cluster in which ana and ben each have 100 cents, and may overdraw by 50.
// The cluster fails the test if the ledger is not deterministic, or its snapshot lacks something.
func openBank(t *testing.T) (c *understudytest.Cluster, ana, ben *customer) {
	c = understudytest.Start(t, understudytest.Options{Service: newLedger})
	clerk := &customer{Client: c.Dial(bank)}
	open := func(name string) *customer {
		wantReceipt(t, clerk, "", order{Verb: "open", To: name, Cents: 100, Overdraft: 50}, receipt{})
		joined, err := newCustomer(t.Context(), c.Dial(name))
		if err != nil {
			t.Fatal(err)
		}
		return joined
	}
	return c, open("ana"), open("ben")
}

func wantReceipt(t *testing.T, c *customer, key string, o order, want receipt) {
	t.Helper()
	if got, err := c.place(t.Context(), key, o); err != nil || got != want {
		t.Fatalf("%+v got %+v, %v; want %+v", o, got, err, want)
	}
}

func wantRejection(t *testing.T, c *customer, o order, reason string) {
	t.Helper()
	if _, err := c.place(t.Context(), "", o); err == nil || !strings.Contains(err.Error(), reason) {
		t.Fatalf("%+v got %v; want %q", o, err, reason)
	}
}

func TestATransferRunsOnceThroughAFailover(t *testing.T) {
	c, ana, ben := openBank(t)
	rent := order{Verb: "transfer", To: "ben", Cents: 30}
	wantReceipt(t, ana, "rent", rent, receipt{Balance: 70})
	c.KillPrimary()
	wantReceipt(t, ana, "rent", rent, receipt{Balance: 70})
	wantReceipt(t, ben, "", order{Verb: "balance"}, receipt{Balance: 130})
}

func TestLimits(t *testing.T) {
	c, ana, _ := openBank(t)
	wantRejection(t, ana, order{Verb: "open", To: "cleo", Cents: 1}, "only the bank")
	wantRejection(t, ana, order{Verb: "transfer", To: "cleo", Cents: 1}, "no such account")
	wantRejection(t, ana, order{Verb: "transfer", To: "ben", Cents: -1}, "not an amount")
	wantRejection(t, ana, order{Verb: "transfer", To: "ben", Cents: 151}, "over the account's limit")
	c.Set("app.max_cents", "149")
	wantRejection(t, ana, order{Verb: "transfer", To: "ben", Cents: 150}, "over the largest payment")
	c.Delete("app.max_cents")
	wantReceipt(t, ana, "", order{Verb: "transfer", To: "ben", Cents: 150}, receipt{Balance: -50})
}

func TestAHoldIsCapturedOrExpires(t *testing.T) {
	c, ana, ben := openBank(t)
	wantReceipt(t, ana, "", order{Verb: "hold", To: "ben", Cents: 120, For: time.Hour}, receipt{Balance: 100, Held: 120, Hold: 1})
	wantRejection(t, ana, order{Verb: "transfer", To: "ben", Cents: 31}, "over the account's limit")
	wantReceipt(t, ana, "", order{Verb: "hold", To: "ben", Cents: 30, For: 50 * time.Millisecond}, receipt{Balance: 100, Held: 150, Hold: 2})
	c.KillPrimary()
	if notice, err := ana.nextExpiry(t.Context()); err != nil || notice != (receipt{Balance: 100, Held: 120, Hold: 2}) {
		t.Fatalf("the notice is %+v, %v", notice, err)
	}
	wantRejection(t, ben, order{Verb: "capture", Hold: 2}, "no such hold")
	wantReceipt(t, ben, "", order{Verb: "capture", Hold: 1}, receipt{Balance: 220})
	wantReceipt(t, ana, "", order{Verb: "balance"}, receipt{Balance: -20})
}
