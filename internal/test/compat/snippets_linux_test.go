package compat

// Every Go snippet of the first release's manual, as printed there, with just
// enough around it to make a program.

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/node"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/upstream"
)

var order1, order2 = []byte("buy 100"), []byte("sell 40")

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func withConfig(snippet func(context.Context, *config.Config)) func() {
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		cfg, err := config.Load("")
		exitOn(err)
		snippet(ctx, cfg)
	}
}

func withClient(snippet func(context.Context, *terminal.Client)) func() {
	return withConfig(func(ctx context.Context, cfg *config.Config) {
		client, err := terminal.Dial(ctx, cfg, terminal.Options{Name: "desk-7"})
		exitOn(err)
		defer client.Close()
		snippet(ctx, client)
	})
}

// printTwo prints the n results that have come, and any more up to the second.
func printTwo(ctx context.Context, stream *terminal.Stream, first uint64, results []terminal.Result, n int) {
	for {
		for _, r := range results[:n] {
			fmt.Printf("%d %v: %s\n", r.Seq, r.Kind, r.Body)
			if r.Seq == first+1 {
				return
			}
		}
		var err error
		n, err = stream.Recv(ctx, results)
		exitOn(err)
	}
}

// README.md and docs/libraries.md.
func snippetCall(ctx context.Context, cfg *config.Config) {
	client, err := terminal.Dial(ctx, cfg, terminal.Options{Name: "desk-7"})
	exitOn(err)
	reply, err := client.Call(ctx, []byte("buy 100"), nil)
	exitOn(err)
	fmt.Printf("%s\n", reply)
}

// README.md.
func snippetDone(ctx context.Context, cfg *config.Config) {
	handler := upstream.Blocking(8, func(ctx context.Context, d *upstream.Delivery, buf []byte) ([]byte, error) {
		return append(buf, "done"...), nil
	})
	err := upstream.Run(ctx, cfg, upstream.Options{Handler: handler})
	exitOn(err)
}

// docs/libraries.md.
func snippetStream(ctx context.Context, client *terminal.Client) {
	results := make([]terminal.Result, 64)
	stream, err := client.Open(ctx)
	exitOn(err)
	first, err := stream.Send(ctx, order1, order2) // Copies them; all or none.
	exitOn(err)
	n, err := stream.Recv(ctx, results) // Outcomes and events, in order.
	exitOn(err)
	printTwo(ctx, stream, first, results, n)
}

// docs/libraries.md.
func snippetReject(ctx context.Context, cfg *config.Config) {
	handler := upstream.Blocking(8, func(ctx context.Context, d *upstream.Delivery, buf []byte) ([]byte, error) {
		if len(d.Body) == 0 {
			return nil, upstream.Reject("empty")
		}
		return append(buf, "done"...), nil
	})
	err := upstream.Run(ctx, cfg, upstream.Options{Handler: handler})
	exitOn(err)
}

// docs/libraries.md.
func check(r *node.Request) node.Verdict {
	if bytes.HasPrefix(r.Body, []byte("cancel ")) {
		return node.Pass().Exempt()
	}
	if symbol, ok := r.Setting("banned"); ok && bytes.Contains(r.Body, []byte(symbol)) {
		return node.Reject("that symbol is banned")
	}
	return node.Pass()
}

func snippetProcessor() { node.Main(node.Options{Processor: check}) }

// docs/http.md.
func snippetEnvelope(ctx context.Context, client *terminal.Client) {
	reply, err := client.Do(ctx, terminal.Request{
		Key:  "till-7-sale-1",
		Body: []byte("\x00http1 POST /charges?expand=card\nContent-Type: application/json\n\n" + `{"cents":450}`),
	}, nil)
	exitOn(err)
	fmt.Printf("%s", reply)
}

// docs/http.md.
func snippetConnector() {
	node.Main(node.Options{Connector: upstream.Blocking(64,
		func(ctx context.Context, d *upstream.Delivery, buf []byte) ([]byte, error) {
			key := cmp.Or(string(d.Key), fmt.Sprint(d.Stream.ID(), "-", d.Seq))
			return callSwitch(ctx, key, d.Body, buf)
		})})
}

func callSwitch(_ context.Context, key string, body, buf []byte) ([]byte, error) {
	return fmt.Appendf(buf, "%s under %s", body, key), nil
}

// docs/quorum.md.
func snippetHandOver(ctx context.Context, client *terminal.Client) {
	results := make([]terminal.Result, 64)
	stream, err := client.HandOver(ctx)
	exitOn(err)
	first, err := stream.Send(ctx, order1, order2)
	exitOn(err)
	n, err := stream.Recv(ctx, results) // Each is terminal.Accepted, or says why not.
	exitOn(err)
	printTwo(ctx, stream, first, results, n)
}
