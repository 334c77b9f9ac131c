package connector

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	firstBackoff = 20 * time.Millisecond
	lastBackoff  = 5 * time.Second
)

// A Call is a request for [HTTP.Run].
type Call struct {
	// Key goes to the server as the Idempotency-Key, behind Scope if there is one.
	Key, Scope string
	// Request is flagged Redelivered if another node may have sent it.
	Request wire.Request
	// BeforeRetry does all the waiting between two attempts. It returns nil once at
	// least pause has passed and the next attempt may start, or an error to give the
	// call up. Its context ends with connector.retry_for. The default is [Pause].
	BeforeRetry func(ctx context.Context, pause time.Duration) error
	// Held, if set, is asked after a wait for a connection. If it reports true, the
	// request is not sent, and BeforeRetry decides when to try again.
	Held func() bool
}

// A Result is how a call ended.
type Result struct {
	Kind wire.AnswerKind
	Body []byte
	// NeverLeft means that the server surely acted on no attempt of this call. It
	// says nothing of another node's.
	NeverLeft bool
	// Unreached means that the call was given up because its last attempt could not leave,
	// and that another would be harmless.
	Unreached bool
	// KeyFree means that a later request with the same key may run: this one surely
	// did not, or the server answered 429, or a repeat is harmless and may do better.
	KeyFree bool
	// Yielded means that the call has no outcome, because BeforeRetry returned ErrYield.
	// Sending the request again is harmless.
	Yielded bool
}

// ErrYield is how BeforeRetry leaves the next attempt to another node.
var ErrYield = errors.New("the call is left to the next primary")

// Pause waits for the given time, or until ctx ends.
func Pause(ctx context.Context, pause time.Duration) error {
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Run sends a request, and repeats it for as long as that is harmless and of use.
// It rejects a request only for its form, so every node rejects alike.
func (c *HTTP) Run(ctx context.Context, call Call) Result {
	r, err := c.prepare(call.Scope, call.Key, &call.Request)
	if err != nil {
		return Result{Kind: wire.Rejected, Body: []byte(err.Error()), NeverLeft: true, KeyFree: true}
	}
	if call.Request.Redelivered && !r.harmless {
		return Result{Kind: wire.Unknown, Body: []byte("the other node may have sent it before a failover, so it was not sent again"), NeverLeft: true}
	}
	if call.BeforeRetry == nil {
		call.BeforeRetry = Pause
	}
	last := c.persist(ctx, r, &call)
	result := Result{Kind: wire.Replied, Body: last.reply, NeverLeft: !last.left, Yielded: errors.Is(last.err, ErrYield)}
	if last.err != nil {
		result.Kind, result.Body = wire.Unknown, []byte(last.err.Error())
	}
	result.Unreached = (!last.left || last.thenUnreached) && !result.Yielded
	result.KeyFree = !last.left || last.status == http.StatusTooManyRequests || r.harmless && (last.err != nil || last.setback != "")
	return result
}

// persist makes attempts until one is final or it must give up. It returns the last
// attempt that left, if any did: an earlier response says nothing of a later attempt.
func (c *HTTP) persist(ctx context.Context, r *request, call *Call) attempt {
	end := time.Now().Add(c.cfg.RetryFor)
	var last attempt
	for attempts, backoff := 1, firstBackoff; ; attempts, backoff = attempts+1, min(2*backoff, lastBackoff) {
		began := time.Now()
		a := c.attempt(ctx, end, r, call.Held)
		if a.left || !last.left {
			last = a
		}
		last.thenUnreached = !a.left
		if a.setback == "" || ctx.Err() != nil {
			return last
		}
		if a.left && !r.harmless {
			if a.err == nil {
				return a // The server's answer is final.
			}
			return c.giveUp(last, attempts, a.setback, "it may have run, so it was not sent again")
		}
		lastStart := end.Add(-c.needs(r, time.Since(began)))
		inTime := func(at time.Time) bool { return at.Before(lastStart) && !r.late(at) }
		pause := a.wait + backoff/2 + rand.N(backoff/2)
		if !inTime(time.Now().Add(pause)) {
			return c.giveUp(last, attempts, a.setback, "no time was left for another")
		}
		c.log.Warn().Str("error", a.setback).Msg("the connector will repeat a request")
		limited, cancel := context.WithDeadline(ctx, end)
		err := call.BeforeRetry(limited, pause)
		cancel()
		if errors.Is(err, ErrYield) {
			return attempt{left: last.left, err: err}
		}
		if !inTime(time.Now()) { // The wait may have been far longer than the pause.
			return c.giveUp(last, attempts, a.setback, "no time was left for another")
		}
		if err != nil {
			return c.giveUp(last, attempts, a.setback, err.Error())
		}
		c.retries.Add(1)
	}
}

// needs returns how much of connector.retry_for must be left for another attempt,
// given how long the last one took. An attempt that is cut off would turn a
// response, or the certainty that nothing has run, into an unknown outcome.
func (c *HTTP) needs(r *request, took time.Duration) time.Duration {
	most := min(c.cfg.Timeout, c.cfg.RetryFor/2)
	if !r.harmless {
		return most
	}
	return min(2*took+firstBackoff, most)
}

// giveUp ends a call whose last attempt was a setback. A response stands as its outcome.
func (c *HTTP) giveUp(last attempt, attempts int, setback, why string) attempt {
	c.givenUp.Add(1)
	c.log.Error().Int("attempts", attempts).Str("error", setback).Str("reason", why).Msg("the connector gave a request up")
	if !last.left {
		why = "this node never sent it"
	}
	if last.err != nil {
		last.err = fmt.Errorf("given up after attempt %d: %w; %s", attempts, last.err, why)
	}
	return last
}
