// Record leaves the state of a crashed pair or quorum in a directory of that name.
package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/upstream"
)

var (
	binary, dir = os.Args[1], os.Args[2]
	members     []*exec.Cmd
)

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	defer func() {
		for _, m := range members {
			check(m.Process.Kill())
		}
	}()
	check(os.Setenv("UNDERSTUDY_CONFIG", dir+"/understudy.toml"))
	if dir == "pair" {
		pair(ctx)
	} else {
		quorum(ctx)
	}
	time.Sleep(2 * time.Second) // Acknowledgements reach the disks in the background.
}

func pair(ctx context.Context) {
	run("init", dir, "--network", "lo", "--upstream", "127.0.0.1:6900")
	run("keys", "add")
	run("keys", "use", "data")
	start("arbiter", "x")
	start("node", "a", "b")
	go serve(ctx)
	client := dial(ctx)
	writeSettings()

	// Of five outcomes and an event, two outcomes are acknowledged.
	s := send(ctx, client, "unread", "order 1", "order 2", "order 3", "order 4", "fill 5")
	receive(ctx, s, 3)
	// All is read, and the stream is closed.
	s = send(ctx, client, "finished", "order 1", "order 2", "order 3")
	receive(ctx, s, 3)
	check(s.Close())
	// The second request starts, and has no outcome.
	s = send(ctx, client, "interrupted", "order 1", "hang")
	receive(ctx, s, 1)
}

func quorum(ctx context.Context) {
	run("init", dir, "--network", "lo", "--upstream", "127.0.0.1:6901", "--quorum", "a=127.0.0.1,b=127.0.0.1,c=127.0.0.1")
	start("node", "a", "b", "c")
	serving, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		serve(serving)
		close(stopped)
	}()
	client := dial(ctx)
	writeSettings()

	// Enough is delivered for the log to be cut at a snapshot, which holds this stream.
	open := must(client.HandOver(ctx))
	for range 18 {
		must(open.Send(ctx, bytes.Repeat([]byte("x"), 512<<10)))
		receive(ctx, open, 1)
	}
	time.Sleep(3 * time.Second)
	stop()
	<-stopped

	// The backlog is the rest of that stream, and the whole of one that is closed.
	closed := must(client.HandOver(ctx))
	for n := 1; n <= 3; n++ {
		must(open.Send(ctx, fmt.Append(nil, "open ", 18+n)))
		must(closed.Send(ctx, fmt.Append(nil, "closed ", n)))
	}
	receive(ctx, open, 3)
	receive(ctx, closed, 3)
	check(closed.Close())
}

func writeSettings() {
	time.Sleep(2 * time.Second) // The members must hear each other first.
	run("settings", "set", "app.banned", "OLD")
	run("settings", "set", "app.banned", "XYZ")
	run("settings", "set", "block.desk-9", "true: under audit")
	run("settings", "set", "rate.desk-8", "500")
	run("settings", "set", "halt", "true")
	run("settings", "delete", "halt")
}

func serve(ctx context.Context) {
	handler := upstream.Async(func(_ context.Context, d *upstream.Delivery, r upstream.Responder) {
		switch body := string(d.Body); body {
		case "hang":
		case "order 4":
			r.Reject("no funds")
		case "fill 5":
			r.Reply([]byte("did " + body))
			check(d.Stream.Push([]byte("filled")))
		default:
			r.Reply(fmt.Appendf(nil, "did %.20s", body))
		}
	})
	check(upstream.Run(ctx, must(config.Load("")), upstream.Options{Handler: handler, State: dir + "/upstream"}))
}

func dial(ctx context.Context) *terminal.Client {
	return must(terminal.Dial(ctx, must(config.Load("")), terminal.Options{Name: "desk-7"}))
}

func send(ctx context.Context, client *terminal.Client, name string, bodies ...string) *terminal.Stream {
	s, _, err := client.Resume(ctx, name)
	check(err)
	for i, body := range bodies {
		must(s.SendRequests(ctx, terminal.Request{Key: fmt.Sprint("key-", i+1), Body: []byte(body)}))
	}
	return s
}

// receive takes n results, and so acknowledges all but the last.
func receive(ctx context.Context, s *terminal.Stream, n int) {
	for range n {
		must(s.Recv(ctx, make([]terminal.Result, 1)))
	}
}

func run(args ...string) {
	if out, err := exec.Command(binary, args...).CombinedOutput(); err != nil {
		log.Panicf("%v: %v\n%s", args, err, out)
	}
}

func start(role string, names ...string) {
	for _, name := range names {
		m := exec.Command(binary, role, "--name", name, "--http", "off")
		check(m.Start())
		members = append(members, m)
	}
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
