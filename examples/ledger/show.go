package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/cli/demo"
	"github.com/understudy-ha/understudy/terminal"
)

const (
	kills          = 5
	openingCents   = 1_000_00
	overdraftCents = 200_00
	largestCents   = 400_00
)

var owners = []string{"ana", "ben", "cleo", "dev", "edda", "finn"}

func show(ctx context.Context) (err error) {
	runtime.LockOSThread()
	ctx, stop := context.WithTimeout(ctx, 2*time.Minute)
	defer stop()
	c := demo.Cluster{Quorum: true, Service: true}
	defer func() { err = errors.Join(err, c.Close()) }()
	if err := startCluster(ctx, &c); err != nil {
		return err
	}
	fmt.Printf("Opening %d accounts, and paying between them\n", len(owners))
	var customers []*customer
	for _, name := range slices.Concat([]string{bank}, owners) {
		cfg, err := c.Issue(name)
		if err != nil {
			return err
		}
		client, err := terminal.Dial(ctx, cfg, terminal.Options{})
		if err != nil {
			return err
		}
		defer client.Close()
		joined, err := newCustomer(ctx, client)
		if err != nil {
			return err
		}
		customers = append(customers, joined)
	}
	for _, name := range owners {
		if _, err := customers[0].place(ctx, name, order{Verb: "open", To: name, Cents: openingCents, Overdraft: overdraftCents}); err != nil {
			return err
		}
	}
	t := startTrade(ctx, customers[1:])
	if err := errors.Join(breakThings(ctx, &c, t), t.stop()); err != nil {
		return err
	}
	return t.audit(ctx)
}

func startCluster(ctx context.Context, c *demo.Cluster) error {
	fmt.Println("Starting three nodes on the loopback interface")
	if err := c.Configure(); err != nil {
		return err
	}
	for _, n := range c.Config.Nodes {
		if _, err := c.Start(n.Name, "--name", n.Name); err != nil {
			return err
		}
	}
	status, err := c.AwaitHealth(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("$ understudy settings set app.max_cents %d\n", largestCents)
	return c.Admin.Set(ctx, *status.Primary, "app.max_cents", strconv.Itoa(largestCents))
}

// breakThings kills one primary after another. The last but one loses its disk too.
func breakThings(ctx context.Context, c *demo.Cluster, t *trade) error {
	for i := range kills {
		status, err := c.AwaitHealth(ctx)
		if err != nil {
			return err
		}
		name := *status.Primary
		fmt.Printf("  after %5d orders: kill -9 of node %s, the primary\n", t.awaitMore(), name)
		c.Kill(name)
		t.awaitMore()
		if i == kills-2 {
			if err := replaceHost(ctx, c, name); err != nil {
				return err
			}
		}
		if _, err := c.Start(name, "--name", name); err != nil {
			return err
		}
	}
	_, err := c.AwaitHealth(ctx)
	return err
}

// replaceHost does what the commands that it prints would.
func replaceHost(ctx context.Context, c *demo.Cluster, name string) error {
	n := c.Config.Nodes[slices.IndexFunc(c.Config.Nodes, func(n config.Node) bool { return n.Name == name })]
	fmt.Printf("  its disk is lost, so an empty host replaces it\n$ understudy member remove %s\n$ understudy member add %[1]s=%s\n", name, n.Address)
	return errors.Join(os.RemoveAll(c.Config.StateDir(name)), c.Admin.RemoveMember(ctx, name), c.Admin.AddMember(ctx, n))
}
