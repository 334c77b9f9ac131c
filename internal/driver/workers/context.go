package workers

import (
	"context"

	"github.com/understudy-ha/understudy/internal/machine/receiver"
)

// WithContext returns a handler whose calls each get what current returns, in place
// of the server's context. The caller must end those when the server stops.
func (h Handler) WithContext(current func() context.Context) Handler {
	worker := h.worker
	h.worker = func(s *Server) Handle {
		handle := worker(s)
		return func(_ context.Context, d *receiver.Delivery) { handle(current(), d) }
	}
	return h
}
