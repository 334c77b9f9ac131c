package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/understudy-ha/understudy/internal/cli/demo"
)

const (
	tills = 16
	sales = 240
)

func show(ctx context.Context) (err error) {
	runtime.LockOSThread()
	if _, err := exec.LookPath("curl"); err != nil {
		return errors.New("the tills are curl commands: install curl")
	}
	ctx, stop := context.WithTimeout(ctx, time.Minute)
	defer stop()
	fmt.Println("Starting a payment server, an arbiter, two nodes and a proxy on the loopback interface")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := newServer()
	web := &http.Server{Handler: server}
	defer web.Close()
	go func() { _ = web.Serve(listener) }() // It ends with Close.

	c := demo.Cluster{Upstream: "http://" + listener.Addr().String() + "/v1", Deduplicates: true}
	defer func() { err = errors.Join(err, c.Close()) }()
	if err := startGateway(ctx, &c); err != nil {
		return err
	}
	receipts, err := trade(ctx, &c)
	if err != nil {
		return err
	}
	return report(server, receipts)
}

func startGateway(ctx context.Context, c *demo.Cluster) error {
	if err := c.Configure(); err != nil {
		return err
	}
	// The show does not wait ten seconds for a server that hangs.
	file, err := os.ReadFile(c.Path("understudy.toml"))
	if err != nil {
		return err
	}
	file = bytes.Replace(file, []byte("[connector]\n"), []byte("[connector]\ntimeout = \"1s\"\n"), 1)
	if err := os.WriteFile(c.Path("understudy.toml"), file, 0o600); err != nil {
		return err
	}
	for name, role := range map[string]string{"x": "arbiter", "a": "node", "b": "node"} {
		if _, err := c.Start(name, role, "--name", name); err != nil {
			return err
		}
	}
	_, err = c.AwaitHealth(ctx)
	return err
}

// trade rings up every sale, and kills what it can meanwhile.
func trade(ctx context.Context, c *demo.Cluster) (receipts []receipt, err error) {
	spare, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	proxy := spare.Addr().String()
	spare.Close()
	if _, err := c.StartTerminal("proxy", "proxy", "--listen", proxy); err != nil {
		return nil, err
	}
	fmt.Printf("%d tills ring up %d sales, each like this:\n  curl --header 'Idempotency-Key: sale-1' --data '{\"sale\":1,\"cents\":101}' http://%s/charges\n", tills, sales, proxy)

	type result struct {
		receipt
		retries int
		err     error
	}
	results := make(chan result, sales)
	for till := range tills {
		go func() {
			for n := till + 1; n <= sales; n += tills {
				r, retries, err := ring(ctx, proxy, sale{n, 100 + n})
				results <- result{r, retries, err}
			}
		}()
	}
	retries := 0
	for len(receipts) < sales {
		r := <-results
		receipts, retries, err = append(receipts, r.receipt), retries+r.retries, r.err
		switch {
		case err != nil:
		case len(receipts) == sales/3:
			err = killPrimary(ctx, c)
		case len(receipts) == sales*2/3:
			fmt.Println("  kill -9 of the proxy, which is started again")
			c.Kill("proxy")
			_, err = c.StartTerminal("proxy", "proxy", "--listen", proxy)
		}
		if err != nil {
			return nil, err
		}
	}
	fmt.Printf("  the tills tried again %d times\n", retries)
	return receipts, nil
}

func killPrimary(ctx context.Context, c *demo.Cluster) error {
	status, err := c.AwaitHealth(ctx)
	if err == nil {
		fmt.Printf("  kill -9 of node %s, the primary\n", *status.Primary)
		c.Kill(*status.Primary)
	}
	return err
}

func report(server *troubled, receipts []receipt) error {
	server.mu.Lock()
	defer server.mu.Unlock()
	fmt.Println("\nThe server")
	for _, trouble := range troubles {
		fmt.Printf("  %4d  %s\n", server.caused[trouble], trouble)
	}
	t := server.audit(receipts)
	fmt.Printf("\nThe tills' receipts against the server's charges\n  %4d  charged once: lost %d, doubled %d\n", t.once, t.lost, t.doubled)
	if t != (tally{once: sales}) {
		return errors.New("the audit failed")
	}
	fmt.Println("\nEvery sale was charged once.")
	return nil
}

type tally struct{ once, lost, doubled int }

// audit goes by the sales' own numbers, and so would show a key that changed on the way.
func (p *processor) audit(receipts []receipt) (t tally) {
	p.mu.Lock()
	defer p.mu.Unlock()
	charged := map[int][]receipt{}
	for _, c := range p.charges {
		charged[c.Number] = append(charged[c.Number], c)
	}
	for _, r := range receipts {
		switch charges := charged[r.Number]; {
		case len(charges) > 1:
			t.doubled++
		case len(charges) == 0 || charges[0] != r:
			t.lost++
		default:
			t.once++
		}
	}
	return t
}
