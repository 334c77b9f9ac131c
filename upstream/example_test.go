package upstream_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/upstream"
)

func ExampleBlocking() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cfg, err := config.Load("") // $UNDERSTUDY_CONFIG, or /etc/understudy/understudy.toml.
	if err != nil {
		log.Fatal(err)
	}
	handler := upstream.Blocking(8, func(_ context.Context, d *upstream.Delivery, buf []byte) ([]byte, error) {
		if len(d.Body) == 0 {
			return nil, upstream.Reject("empty")
		}
		return fmt.Appendf(buf, "%s said %s", d.Terminal, d.Body), nil
	})
	if err := upstream.Run(ctx, cfg, upstream.Options{Handler: handler}); err != nil {
		log.Fatal(err)
	}
}

func ExampleStream_Push() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cfg, err := config.Load("")
	if err != nil {
		log.Fatal(err)
	}
	handler := upstream.Async(func(_ context.Context, d *upstream.Delivery, r upstream.Responder) {
		r.Reply([]byte("accepted"))
		// The stream may be kept, and pushed to later from any goroutine.
		if err := d.Stream.Push([]byte("filled")); err != nil {
			log.Printf("%s did not get its fill: %v", d.Terminal, err)
		}
	})
	if err := upstream.Run(ctx, cfg, upstream.Options{Handler: handler}); err != nil {
		log.Fatal(err)
	}
}
