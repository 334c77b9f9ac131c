// Command fixdesk is a desk that trades through a pair with a FIX venue, and survives its
// own crashes and the primary's. Run it with no arguments:
//
//	go run ./examples/fixdesk
//
// It runs a whole cluster in memory, and a venue on the loopback interface.
//
// What to copy is in desk.go. This file only stages the show.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/url"
	"os"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/fixvenue"
	"github.com/understudy-ha/understudy/understudytest"
)

func main() {
	if err := show(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func show(ctx context.Context, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return err
	}
	venue := fixvenue.Serve(listener, fixvenue.New("VENUE", "GATEWAY"))
	defer venue.Close()
	cluster := understudytest.Start(nil, understudytest.Options{Configure: func(c *config.Config) {
		c.Upstream = config.Upstream{URL: &url.URL{Scheme: "fix", Host: listener.Addr().String(), RawQuery: "sender=GATEWAY&target=VENUE"}}
	}})
	defer cluster.Close()

	// Each run of the desk knows only what the last one saved, and ends as a crash would.
	const orders = 300
	var saved book
	for _, crashAt := range []int{100, 200, orders} {
		client := cluster.Dial("desk-7")
		if err := sendOrders(ctx, client, saved.Filled, min(crashAt+50, orders)); err != nil {
			return err
		}
		err := bookFills(ctx, client, saved, crashAt, func(b book) { saved = b })
		if err != nil {
			return err
		}
		client.Close()
		fmt.Fprintf(out, "The desk has booked %d fills, and stops at position %s.\n", saved.Filled, saved.Position)
		if crashAt == 100 {
			cluster.KillPrimary()
			fmt.Fprintln(out, "The primary is killed too.")
		}
	}
	ran := len(venue.Executed())
	fmt.Fprintf(out, "Of %d orders, the venue ran %d and the desk booked %d.\n", orders, ran, saved.Filled)
	if ran != orders {
		return fmt.Errorf("the venue ran %d orders, not %d", ran, orders)
	}
	return nil
}
