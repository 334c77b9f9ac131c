// Command payments is a payment switch in miniature. It needs curl:
//
//	go run ./examples/payments
//
// Tills post sales with curl to `understudy proxy`, and the gateway's connector
// posts them to a payment server that misbehaves now and then. Midway the primary
// is killed, and then the proxy. At the end every sale must be charged once.
//
// The gateway is the stock program. What to copy is the curl command in till.go,
// and the handling of Idempotency-Key in server.go.
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/understudy-ha/understudy/internal/cli"
)

func main() {
	if len(os.Args) > 1 { // The show starts this program as the understudy command.
		os.Exit(cli.Main(os.Args[1:]))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := show(ctx)
	stop()
	if err != nil {
		log.SetFlags(0)
		log.Fatal("payments: ", err)
	}
}
