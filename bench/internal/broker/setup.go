package broker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	js "github.com/nats-io/nats.go/jetstream"

	"github.com/understudy-ha/understudy/bench/internal/rig"
)

func (a access) dial() (*nats.Conn, error) {
	tuneRuntime()
	return nats.Connect(strings.Join(a.URLs, ","), nats.DontRandomize(), nats.SkipSubjectValidation(),
		nats.ReconnectWait(10*time.Millisecond), nats.ReconnectJitter(0, 0))
}

func (a access) connect(options ...js.JetStreamOpt) (js.JetStream, error) {
	conn, err := a.dial()
	if err != nil {
		return nil, err
	}
	return js.New(conn, options...)
}

// retry repeats a request until the cluster has elected whoever answers it.
func retry(each time.Duration, try func(context.Context) error) (err error) {
	for deadline := time.Now().Add(rig.Patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(context.Background(), each)
		err = try(ctx)
		cancel()
		if err == nil {
			break
		}
	}
	return err
}

var setupRole = rig.NewRole("jetstream-setup", func(a access) error {
	client, err := a.connect()
	if err != nil {
		return err
	}
	config := js.StreamConfig{
		Name: streamName, Subjects: []string{requestSubject}, Replicas: replicas,
		Storage: js.MemoryStorage, MaxBytes: streamBytes,
		// This is long enough to span an election. The default only costs memory.
		Duplicates: 15 * time.Second,
	}
	if a.File {
		config.Storage = js.FileStorage
	}
	err = place(client, fmt.Sprintf(server.JSApiStreamLeaderStepDownT, streamName), func(ctx context.Context) (*js.ClusterInfo, error) {
		s, err := client.CreateStream(ctx, config)
		if err != nil {
			return nil, err
		}
		return s.CachedInfo().Cluster, nil
	})
	if err == nil && !a.AckOnly {
		err = place(client, fmt.Sprintf(server.JSApiConsumerLeaderStepDownT, streamName, consumerName), func(ctx context.Context) (*js.ClusterInfo, error) {
			c, err := client.CreateOrUpdateConsumer(ctx, streamName, js.ConsumerConfig{
				Durable: consumerName, AckPolicy: js.AckAllPolicy, AckWait: time.Hour, MaxAckPending: -1, MemoryStorage: true,
			})
			if err != nil {
				return nil, err
			}
			return c.CachedInfo().Cluster, nil
		})
	}
	if err == nil {
		rig.Ready()
	}
	return err
})

// place creates a stream or a consumer, and moves its leader to the clients' server.
func place(client js.JetStream, stepDown string, create func(context.Context) (*js.ClusterInfo, error)) error {
	return retry(200*time.Millisecond, func(ctx context.Context) error {
		info, err := create(ctx)
		if err != nil || info.Leader == leader {
			return err
		}
		_, err = client.Conn().RequestWithContext(ctx, stepDown, fmt.Appendf(nil, `{"placement":{"preferred":%q}}`, leader))
		return errors.Join(fmt.Errorf("led by %q", info.Leader), err)
	})
}
