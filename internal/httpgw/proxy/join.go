package proxy

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/terminal"
)

const (
	// firstPatience is ample for joining a cluster that is up.
	firstPatience = 2 * time.Second
	redialEvery   = 200 * time.Millisecond
)

// A joiner is the gateway of a proxy that may start before its cluster or its network.
// It is not reachable until it has joined.
type joiner struct {
	*terminal.Client // It may be used once joined is closed.
	joined           chan struct{}
	impatient        chan struct{} // Once it is closed, requests no longer wait for the joining.
	setback          atomic.Pointer[error]
}

func newJoiner() *joiner {
	j := &joiner{joined: make(chan struct{}), impatient: make(chan struct{})}
	time.AfterFunc(firstPatience, func() { close(j.impatient) })
	first := errors.New("the proxy has not reached its cluster yet")
	j.setback.Store(&first)
	return j
}

func (j *joiner) Reachable() error {
	if !j.hasJoined() {
		select {
		case <-j.joined:
		case <-j.impatient:
			return *j.setback.Load()
		}
	}
	return j.Client.Reachable()
}

func (j *joiner) hasJoined() bool {
	select {
	case <-j.joined:
		return true
	default:
		return false
	}
}

// join dials until that works or ctx ends. It returns an error that waiting cannot cure.
func (j *joiner) join(ctx context.Context, cfg *config.Config, opts terminal.Options) error {
	for {
		_, _, offline := cfg.Interface()
		client, err := terminal.Dial(ctx, cfg, opts)
		switch {
		case err == nil:
			j.Client = client
			close(j.joined)
			opts.Logger.Info().Msg("reached the cluster")
			return nil
		case ctx.Err() != nil:
			return nil
		case offline == nil && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, terminal.ErrBusy) && !errors.Is(err, terminal.ErrStreamLost):
			return err
		}
		setback := fmt.Errorf("the proxy has not reached its cluster yet: %w", err)
		if was := *j.setback.Swap(&setback); was.Error() != setback.Error() {
			opts.Logger.Warn().Err(err).Msg("waiting for the cluster")
		}
		time.Sleep(redialEvery)
	}
}

// close must follow the return of join.
func (j *joiner) close() {
	if j.Client != nil {
		_ = j.Close() // Every request has been answered.
	}
}
