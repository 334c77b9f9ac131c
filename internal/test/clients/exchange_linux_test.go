package clients

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/upstream"
)

// exchangeArg makes the test's binary an upstream.
const exchangeArg = "exchange"

// runExchange is the upstream of the C and Python tests. A request's first word says what
// to do, and any other request is echoed.
func runExchange(file, state string) error {
	cfg, err := config.Load(file)
	if err != nil {
		return err
	}
	var count atomic.Int64
	var gates sync.Map
	gate := func(name string) chan struct{} {
		g, _ := gates.LoadOrStore(name, make(chan struct{}))
		return g.(chan struct{})
	}
	handler := upstream.Blocking(256, func(_ context.Context, d *upstream.Delivery, buf []byte) ([]byte, error) {
		body := string(d.Body)
		switch word, rest, _ := strings.Cut(body, " "); word {
		case "buy":
			fmt.Println(body)
			return append(buf, "accepted "+body...), d.Stream.Push([]byte("filled " + body))
		case "reject":
			return nil, upstream.Reject(rest)
		case "fail":
			return nil, errors.New(rest)
		case "count":
			return strconv.AppendInt(buf, count.Add(1), 10), nil
		case "describe":
			return fmt.Appendf(buf, "%s %s %t %t", d.Terminal, d.Key, d.Once, time.Until(d.Deadline) > 0), nil
		case "hold":
			<-gate(rest)
		case "release":
			close(gate(rest))
		}
		return d.Body, nil
	})
	return upstream.Run(context.Background(), cfg, upstream.Options{Handler: handler, State: state})
}
