package terminal_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/understudytest"
)

func ExampleClient_Call() {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	cluster := understudytest.Start(nil, understudytest.Options{}) // Its upstream echoes.
	defer cluster.Close()
	cfg := cluster.Config() // A real program calls config.Load("").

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
	default: // The error is ErrRejected or ErrNotSent.
		fmt.Println("it did not run:", err)
	}
	// Output: it ran: buy 100
}

func ExampleStream() {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	cluster := understudytest.Start(nil, understudytest.Options{}) // Its upstream echoes.
	defer cluster.Close()
	client := cluster.Dial("desk-7")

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
	// Output:
	// 1 replied: buy 100
	// 2 replied: sell 40
}
