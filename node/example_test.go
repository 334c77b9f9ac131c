package node_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/node"
)

// This is a whole program. It takes the flags of "understudy node".
func ExampleMain() {
	node.Main(node.Options{Processor: func(r *node.Request) node.Verdict {
		if banned, ok := r.Setting("banned"); ok && bytes.Contains(r.Body, []byte(banned)) {
			return node.Reject("that symbol is banned")
		}
		return node.Pass()
	}})
}

// A larger program runs a node beside its own work, and keeps its signals and HTTP.
func ExampleRun() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cfg, err := config.Load("")
	if err == nil {
		err = node.Run(ctx, cfg, node.Options{
			Name:    "a",
			Ready:   func() { log.Print("the node has started") },
			OnRole:  func(c node.RoleChange) { log.Printf("%s in epoch %d: %s", c.Role, c.Epoch, c.Reason) },
			Metrics: prometheus.DefaultRegisterer,
		})
	}
	if err != nil {
		log.Print(err)
	}
}

// A Processor is a plain function, so it can be tested without a cluster.
func ExampleProcessor() {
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
