// Command ledger is a replicated service: accounts that survive any one host. Run it with
// no arguments:
//
//	go run ./examples/ledger
//
// It starts itself as three nodes on the loopback interface, moves money while it kills
// primaries and replaces a host, and audits the result.
//
// What to copy is in three files: ledger.go (the service), snapshot.go (its state on disk)
// and customer.go (the terminal). ledger_test.go tests those in memory. The rest only
// stages the show.
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/understudy-ha/understudy/node"
)

func main() {
	if len(os.Args) > 1 {
		node.Main(node.Options{Service: newLedger()}) // This is the whole of a node's program.
	}
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := show(ctx)
	stop()
	if err != nil {
		log.Fatal("ledger: ", err)
	}
}
