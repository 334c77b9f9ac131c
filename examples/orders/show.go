package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/understudy-ha/understudy/internal/cli/demo"
	"github.com/understudy-ha/understudy/terminal"
)

const (
	orderCount  = 50_000
	maxQuantity = 200
)

func show(ctx context.Context) (err error) {
	runtime.LockOSThread()
	ctx, stop := context.WithTimeout(ctx, time.Minute)
	defer stop()
	var c demo.Cluster
	defer func() { err = errors.Join(err, c.Close()) }()
	primary, err := startCluster(ctx, &c)
	if err != nil {
		return err
	}
	cfg, err := c.Issue("desk-7")
	if err != nil {
		return err
	}
	client, err := terminal.Dial(ctx, cfg, terminal.Options{Window: 1024})
	if err != nil {
		return err
	}
	defer client.Close()
	stream, err := client.Open(ctx)
	if err != nil {
		return err
	}
	d := newDesk(stream)

	fmt.Printf("Sending %d orders\n", orderCount)
	if err := d.trade(ctx, script(), func(done int) {
		if done == orderCount/2 {
			fmt.Printf("  halfway: kill -9 of node %s, the primary\n", primary)
			c.Kill("node " + primary)
		}
	}); err != nil {
		return err
	}
	if err := halt(ctx, &c, d); err != nil {
		return err
	}
	fmt.Printf("Disconnecting with %d orders open\n\nRejected\n", len(d.open))
	if err := d.close(); err != nil {
		return err
	}
	for _, reason := range slices.Sorted(maps.Keys(d.rejected)) {
		fmt.Printf("  %6d  %s\n", d.rejected[reason], reason)
	}
	return audit(d.book, c.Path("ledger"))
}

func startCluster(ctx context.Context, c *demo.Cluster) (primary string, err error) {
	fmt.Println("Starting an exchange, an arbiter and two nodes on the loopback interface")
	if err := c.Configure(); err != nil {
		return "", err
	}
	for name, args := range map[string][]string{
		"exchange": {"exchange", "--ledger", c.Path("ledger")},
		"arbiter":  {"arbiter"},
		"node a":   {"node", "--name", "a"},
		"node b":   {"node", "--name", "b"},
	} {
		if _, err := c.Start(name, args...); err != nil {
			return "", err
		}
	}
	status, err := c.AwaitHealth(ctx)
	if err != nil {
		return "", err
	}
	return *status.Primary, set(ctx, c, "app.max_quantity", strconv.Itoa(maxQuantity))
}

// set does what the command that it prints would, and waits until the primary obeys.
func set(ctx context.Context, c *demo.Cluster, key, value string) error {
	fmt.Printf("$ understudy settings set %s %q\n", key, value)
	status, err := c.Admin.Status(ctx)
	if err != nil {
		return err
	}
	if status.Primary == nil {
		return errors.New("no node is primary")
	}
	return c.Admin.Set(ctx, *status.Primary, key, value)
}

// script is a day's orders, with a few mistakes among them.
func script() []slip {
	dice := rand.New(rand.NewPCG(1, 1))
	slips := make([]slip, orderCount)
	for i := range slips {
		s := slip{order{market, i + 1, (1 + dice.IntN(maxQuantity)) * (2*dice.IntN(2) - 1)}, time.Minute}
		switch i % 1000 {
		case 0:
			s.verb = limit
		case 1:
			s.quantity *= 1000
		case 2:
			s.within = -time.Second
		}
		slips[i] = s
	}
	return slips
}

// halt shows that a cancel passes where a new order does not.
func halt(ctx context.Context, c *demo.Cluster, d *desk) error {
	if err := set(ctx, c, "halt", "true: market closed"); err != nil {
		return err
	}
	fmt.Println("Sending one more order, and a cancel")
	return d.trade(ctx, []slip{
		{order{market, orderCount + 1, 1}, time.Minute},
		{order{cancel, 1, 0}, time.Minute},
	}, func(int) {})
}

func audit(desk book, ledger string) error {
	var exchange book
	// The exchange learns of the disconnect in its own time.
	for range 100 {
		time.Sleep(50 * time.Millisecond)
		var err error
		exchange, err = readLedger(ledger)
		if err != nil {
			return err
		}
		if len(exchange) >= len(desk) {
			break
		}
	}
	fmt.Println("\nThe desk's book against the exchange's ledger")
	faults := 0
	for _, s := range steps {
		t := compare(desk, exchange, s)
		fmt.Printf("  %6d  %s: lost %d, doubled %d\n", t.agreed, s, t.lost, t.doubled)
		faults += t.lost + t.doubled
	}
	if faults > 0 {
		return errors.New("the audit failed")
	}
	fmt.Println("\nNo order or fill was lost or doubled.")
	return nil
}
