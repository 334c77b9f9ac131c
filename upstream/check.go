package upstream

import (
	"context"

	"github.com/understudy-ha/understudy/internal/driver/workers"
)

// WithCheck returns a handler that also reports whether what lies behind it, such as
// a database or a venue, is up. check is called once a second on a goroutine of its
// own, and has two seconds. While it fails, status is down and shows the error's text,
// which must therefore hold no secret. Requests are still delivered.
//
// A connector's check runs on both nodes, and a primary whose check alone fails is swapped.
func (h Handler) WithCheck(check func(ctx context.Context) error) Handler {
	return Handler(workers.Handler(h).WithCheck(check))
}
