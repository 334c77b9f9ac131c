package compat

// The first release's Example functions, with only their names changed.

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/node"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/upstream"
)

func exampleClientCall() {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	cfg, err := config.Load("") // $UNDERSTUDY_CONFIG, or /etc/understudy/understudy.toml.
	if err != nil {
		log.Fatal(err)
	}
	client, err := terminal.Dial(ctx, cfg, terminal.Options{Name: "desk-7"})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	switch reply, err := client.Call(ctx, []byte("buy 100"), nil); {
	case err == nil:
		fmt.Printf("it ran: %s\n", reply)
	case errors.Is(err, terminal.ErrUnknown):
		fmt.Println("it may have run, so find out before you send it again:", err)
	default: // ErrRejected or ErrNotSent.
		fmt.Println("it did not run:", err)
	}
}

func exampleStream() {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	cfg, err := config.Load("")
	if err != nil {
		log.Fatal(err)
	}
	client, err := terminal.Dial(ctx, cfg, terminal.Options{Name: "desk-7"})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	stream, err := client.Open(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer stream.Close()

	// To send more than a window, receive on another goroutine.
	first, err := stream.Send(ctx, []byte("buy 100"), []byte("sell 40"))
	if err != nil {
		log.Fatal(err)
	}
	results := make([]terminal.Result, 64)
	for seen := uint64(0); seen < first+1; {
		n, err := stream.Recv(ctx, results)
		if err != nil {
			log.Fatal(err)
		}
		for _, r := range results[:n] {
			fmt.Printf("%d %v: %s\n", r.Seq, r.Kind, r.Body)
			seen = max(seen, r.Seq) // An event has no number.
		}
	}
}

func exampleBlocking() {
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

func exampleStreamPush() {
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

// This is a whole program. It takes the flags of "understudy node".
func exampleMain() {
	node.Main(node.Options{Processor: func(r *node.Request) node.Verdict {
		if banned, ok := r.Setting("banned"); ok && bytes.Contains(r.Body, []byte(banned)) {
			return node.Reject("that symbol is banned")
		}
		return node.Pass()
	}})
}

// A Processor is a plain function, so it can be tested without a cluster.
func exampleProcessor() {
	var check node.Processor = func(r *node.Request) node.Verdict {
		switch {
		case len(r.Body) == 0:
			return node.Reject("empty")
		case bytes.HasPrefix(r.Body, []byte("cancel ")):
			return node.Pass().Exempt()
		}
		stamped := append(append(r.Buffer(), r.Terminal...), ' ')
		return node.Rewrite(append(stamped, r.Body...))
	}
	for _, body := range []string{"buy 100", "cancel 17", ""} {
		fmt.Println(check(&node.Request{Terminal: "desk-7", Body: []byte(body)}))
	}
	// Output:
	// rewrite: desk-7 buy 100
	// exempt pass
	// reject: empty
}
