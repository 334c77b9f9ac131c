// Command orders is an order gateway in miniature. Run it with no arguments:
//
//	go run ./examples/orders
//
// It starts itself as two nodes, an arbiter and an exchange on the loopback
// interface, trades, kills the primary midway, and audits the result.
//
// What to copy is in three files: checks.go (the nodes' Processor), exchange.go
// (the upstream) and desk.go (the terminal). orders_test.go tests those in memory.
// The rest only stages the show.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/understudy-ha/understudy/arbiter"
	"github.com/understudy-ha/understudy/config"
)

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal("orders: ", err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if len(os.Args) == 1 {
		return show(ctx)
	}
	os.Args = os.Args[1:] // From here on, each role is as if it were a program of its own.
	role := os.Args[0]
	switch role {
	case "node":
		runNode()
	case "arbiter", "exchange":
	default:
		return fmt.Errorf("unexpected argument %q: run it with none", role)
	}
	file, ledger := flag.String("config", "", "the cluster's file"), flag.String("ledger", "", "where the exchange writes")
	flag.Parse()
	cfg, err := config.Load(*file)
	if err != nil {
		return err
	}
	if role == "arbiter" {
		return arbiter.Run(ctx, cfg, arbiter.Options{Name: "x"})
	}
	out, err := os.Create(*ledger)
	if err != nil {
		return err
	}
	defer out.Close()
	return runExchange(ctx, cfg, out)
}
