package connector

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/understudy-ha/understudy/internal/httpgw/envelope"
	"github.com/understudy-ha/understudy/internal/wire"
)

// leastVerdictWait is the least time that a server has to refuse our certificate.
const leastVerdictWait = 50 * time.Millisecond

// Check returns why a request would not reach the server now, or nil. It sends no
// request unless the file has connector.check_path.
func (c *HTTP) Check(ctx context.Context) error {
	// A response is better evidence than a new connection, which a busy server may refuse.
	if c.cfg.CheckPath == "" && c.answered.Swap(false) {
		return nil
	}
	err := c.checkAnew(ctx)
	if c.cfg.CheckPath == "" && c.answered.Load() {
		return nil
	}
	return err
}

// checkAnew uses a connection outside the pool, so that it neither waits for a
// request's nor takes one's place.
func (c *HTTP) checkAnew(ctx context.Context) error {
	began := time.Now()
	fresh, err := c.pool.connect(ctx)
	if err != nil {
		return described{err}
	}
	defer fresh.Close()
	if c.cfg.CheckPath != "" {
		return c.checkPath(ctx, fresh)
	}
	if c.base.Scheme != "https" {
		return nil
	}
	// TLS 1.3 refuses a client's certificate only after the client's handshake has ended.
	select {
	case <-time.After(max(time.Since(began), leastVerdictWait)):
	case <-ctx.Done():
	}
	if fresh.ended() {
		return errors.New("the server ends each connection right after the TLS handshake; check connector.certificate")
	}
	return nil
}

func (c *HTTP) checkPath(ctx context.Context, fresh *conn) error {
	r, err := c.prepare("", "check", &wire.Request{Body: envelope.AppendHead(nil, http.MethodGet+" "+c.cfg.CheckPath, nil)})
	if err != nil {
		return fmt.Errorf("connector.check_path: %w", err)
	}
	delete(r.header, "Idempotency-Key") // A server that deduplicates would repeat its first answer.
	response, _, err := fresh.send(ctx, time.Now().Add(c.cfg.RetryFor), r)
	if err != nil {
		return described{err}
	}
	_ = response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the server answered %d to connector.check_path", response.StatusCode)
	}
	return nil
}

// described is an error of net/http with a text that is safe to show.
type described struct{ cause error }

func (d described) Error() string { return describe(d.cause) }
func (d described) Unwrap() error { return d.cause }
