package upstream_test

import (
	"context"
	"fmt"
	"log"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/understudytest"
	"github.com/understudy-ha/understudy/upstream"
)

func ExampleBlocking() {
	// A real program calls this with config.Load("") and a context that SIGTERM ends.
	serve := func(ctx context.Context, cfg *config.Config) error {
		handler := upstream.Blocking(8, func(_ context.Context, d *upstream.Delivery, buf []byte) ([]byte, error) {
			if len(d.Body) == 0 {
				return nil, upstream.Reject("empty")
			}
			return fmt.Appendf(buf, "%s said %s", d.Terminal, d.Body), nil
		})
		return upstream.Run(ctx, cfg, upstream.Options{Handler: handler})
	}

	cluster := understudytest.Start(nil, understudytest.Options{Upstream: serve})
	defer cluster.Close()
	reply, err := cluster.Dial("desk-7").Call(context.Background(), []byte("hello"), nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", reply)
	// Output: desk-7 said hello
}

func ExampleStream_Push() {
	handler := upstream.Async(func(_ context.Context, d *upstream.Delivery, r upstream.Responder) {
		r.Reply([]byte("accepted"))
		// The stream may be kept, and pushed to later from any goroutine.
		if err := d.Stream.Push([]byte("filled")); err != nil {
			log.Printf("%s did not get its fill: %v", d.Terminal, err)
		}
	})

	cluster := understudytest.Start(nil, understudytest.Options{Handler: handler})
	defer cluster.Close()
	ctx := context.Background()
	stream, err := cluster.Dial("desk-7").Open(ctx)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := stream.Send(ctx, []byte("buy 100")); err != nil {
		log.Fatal(err)
	}
	results := make([]terminal.Result, 1)
	for range 2 {
		if _, err := stream.Recv(ctx, results); err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%v: %s\n", results[0].Kind, results[0].Body)
	}
	// Output:
	// replied: accepted
	// event: filled
}
