package main

import (
	"context"
	"encoding/json"

	"github.com/understudy-ha/understudy/terminal"
)

// A customer is a terminal, and owns the account of the same name.
type customer struct {
	*terminal.Client
	notices *terminal.Stream
}

func newCustomer(ctx context.Context, client *terminal.Client) (*customer, error) {
	stream, _, err := client.Resume(ctx, notices)
	return &customer{client, stream}, err
}

// place sends an order, and waits through any failover. With an idempotency key, it may be
// placed again, even after a crash of this program, and then gets the first outcome.
func (c *customer) place(ctx context.Context, key string, o order) (r receipt, _ error) {
	body, _ := json.Marshal(o) // An order always encodes.
	reply, err := c.Do(ctx, terminal.Request{Body: body, Key: key, Once: key != ""}, nil)
	if err != nil {
		return r, err
	}
	err = json.Unmarshal(reply, &r)
	return r, err
}

// nextExpiry waits for the notice that a hold has expired.
func (c *customer) nextExpiry(ctx context.Context) (r receipt, _ error) {
	var event [1]terminal.Result
	if _, err := c.notices.Recv(ctx, event[:]); err != nil {
		return r, err
	}
	err := json.Unmarshal(event[0].Body, &r)
	return r, err
}
