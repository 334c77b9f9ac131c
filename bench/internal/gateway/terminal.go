package gateway

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/bench/internal/orders"
	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/terminal"
)

const (
	recvBatch = 1024
	// keptRing has room for a window, and the Send that waits behind it.
	keptRing = 2 * terminal.MaxWindow
)

type terminalArgs struct {
	Config   string
	Plan     load.Plan
	HandOver bool
}

var terminalRole = rig.NewRole("understudy-terminal", func(a terminalArgs) error {
	cfg, err := config.Load(a.Config)
	if err != nil {
		return err
	}
	ctx := context.Background()
	dialing, cancel := context.WithTimeout(ctx, rig.Patience)
	defer cancel()
	client, err := terminal.Dial(dialing, cfg, terminal.Options{})
	if err != nil {
		return err
	}
	open := func() (load.Stream, error) {
		if a.Plan.Call {
			return load.Calls(func(body, buf []byte) ([]byte, error) { return client.Call(ctx, body, buf) }), nil
		}
		batch := recvBatch
		if a.Plan.Window > 0 {
			batch = min(batch, a.Plan.Window)
		}
		s := &stream{results: make([]terminal.Result, batch)}
		var err error
		if a.HandOver {
			s.kept = make([][]byte, keptRing)
			s.stream, err = client.HandOver(dialing)
		} else {
			s.stream, err = client.Open(dialing)
		}
		if cfg.Upstream.IsFIX() {
			return orders.Through(s), err
		}
		return s, err
	}
	err = load.Run(load.Client{Open: open, Ordered: true}, a.Plan, os.Stdin, os.Stdout)
	return errors.Join(err, client.Close())
})

type stream struct {
	stream  *terminal.Stream
	results []terminal.Result
	replies [][]byte
	// An acceptance has no body, so a hand-over keeps the requests to stand for them.
	kept [][]byte
	sent uint64
}

func (s *stream) Send(bodies [][]byte) error {
	for i := 0; i < len(bodies) && s.kept != nil; i++ {
		s.sent++
		slot := &s.kept[s.sent%keptRing]
		*slot = append((*slot)[:0], bodies[i]...)
	}
	_, err := s.stream.Send(context.Background(), bodies...)
	return err
}

func (s *stream) Recv() ([][]byte, error) {
	n, err := s.stream.Recv(context.Background(), s.results)
	s.replies = s.replies[:0]
	for _, r := range s.results[:n] {
		if r.Kind == terminal.Accepted {
			r.Body = s.kept[r.Seq%keptRing]
		} else if r.Kind != terminal.Replied {
			return nil, fmt.Errorf("request %d ended as %v: %s", r.Seq, r.Kind, r.Body)
		}
		s.replies = append(s.replies, r.Body)
	}
	return s.replies, err
}
