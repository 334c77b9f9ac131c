package broker

import (
	"bytes"
	"context"
	"errors"
	"os"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	js "github.com/nats-io/nats.go/jetstream"

	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/bench/internal/rig"
)

const (
	ackEvery  = 1024
	pullBatch = 16384
	// resendAfter is short, so that the gap at a failover is the cluster's own.
	resendAfter = 50 * time.Millisecond
)

var upstreamRole = rig.NewRole("jetstream-upstream", func(a access) error {
	client, err := a.connect()
	if err != nil {
		return err
	}
	consumer, err := client.Consumer(context.Background(), streamName, consumerName)
	if err != nil {
		return err
	}
	failed := make(chan error)
	handled := 0
	_, err = consumer.Consume(func(m js.Msg) {
		err := client.Conn().Publish(replySubject, m.Data())
		handled++
		if err == nil && handled%ackEvery == 0 {
			err = m.Ack()
		}
		if err != nil {
			failed <- err
		}
	}, js.PullMaxMessages(pullBatch))
	if err != nil {
		return err
	}
	rig.Ready()
	return <-failed
})

var terminalRole = rig.NewRole("jetstream-terminal", func(a access) error {
	return load.Run(load.Client{Open: a.open}, a.Plan, os.Stdin, os.Stdout)
})

type stream struct {
	client js.JetStream
	id     []byte // No earlier load process used this prefix.
	sent   uint64
	inbox
}

// An inbox passes messages from the library's goroutines to the load.
type inbox struct {
	done    chan *nats.Msg // It carries replies, or the requests that were acknowledged.
	failed  chan error
	replies [][]byte
}

func newInbox(window int) inbox {
	return inbox{done: make(chan *nats.Msg, window), failed: make(chan error, 1)}
}

func (in *inbox) Recv() ([][]byte, error) {
	select {
	case err := <-in.failed:
		return nil, err
	case m := <-in.done:
		in.replies = append(in.replies[:0], m.Data)
	}
	for range len(in.done) {
		in.replies = append(in.replies, (<-in.done).Data)
	}
	return in.replies, nil
}

func (a access) open() (load.Stream, error) {
	s := &stream{
		id:    append(strconv.AppendInt(nil, int64(os.Getpid()), 36), '-'),
		inbox: newInbox(a.Plan.Window),
	}
	options := []js.JetStreamOpt{
		js.WithPublishAsyncMaxPending(4*a.Plan.Window + 4096), // The window is the only brake.
		js.WithPublishAsyncErrHandler(func(_ js.JetStream, _ *nats.Msg, err error) { s.failed <- err }),
	}
	if a.AckOnly {
		options = append(options, js.WithPublishAsyncAckHandler(s.onAck))
	}
	var err error
	s.client, err = a.connect(options...)
	if err != nil {
		return nil, err
	}
	if a.AckOnly && a.Plan.Call {
		return load.Calls(s.call), nil
	}
	if !a.AckOnly {
		_, err = s.client.Conn().ChanSubscribe(replySubject, s.done)
	}
	return s, err
}

func (s *stream) onAck(_ js.JetStream, request *nats.Msg, ack *js.PubAck) {
	if ack.Duplicate {
		s.failed <- errors.New("a new message was taken for a duplicate")
		return
	}
	s.done <- request
}

func (s *stream) message(body []byte) *nats.Msg {
	s.sent++
	id := string(strconv.AppendUint(s.id, s.sent, 36))
	return &nats.Msg{Subject: requestSubject, Data: body, Header: nats.Header{js.MsgIDHeader: {id}}}
}

func (s *stream) Send(bodies [][]byte) error {
	for _, body := range bodies {
		// The library keeps the body until it is acknowledged.
		if _, err := s.client.PublishMsgAsync(s.message(bytes.Clone(body))); err != nil {
			return err
		}
	}
	return nil
}

// call publishes under one id until it is acknowledged, through a failover.
func (s *stream) call(body, buf []byte) ([]byte, error) {
	m := s.message(body)
	return append(buf[:0], body...), retry(resendAfter, func(ctx context.Context) error {
		_, err := s.client.PublishMsg(ctx, m)
		return err
	})
}
