package upstream

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/understudy-ha/understudy/internal/driver/workers"
	"github.com/understudy-ha/understudy/internal/httpgw/envelope"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/wire"
)

// MaxBody is the most that a reply or an event may hold. A longer reply reaches
// the terminal as an unknown outcome that says so.
const MaxBody = 1 << 20

// A Head is what came before the content of a request from the proxy. For any other
// request it is empty, and its methods return nothing. It holds up to 64 KiB beside the
// body, and has the caller's headers, except for those of one connection, Host,
// Content-Length, Idempotency-Key, Understudy-Outcome and the proxy's token.
type Head []byte

// Method returns the request's method, such as "POST".
func (h Head) Method() string { return envelope.Head(h).Method() }

// Target returns the path and the query as they were sent, such as "/refunds?charge=7".
func (h Head) Target() string { return envelope.Head(h).Target() }

// Header returns a copy of the headers.
func (h Head) Header() http.Header { return envelope.Head(h).Header() }

// A Delivery is one request. The struct is reused once the handler returns; Key, Head
// and Body stay valid until the request is answered, and must not be changed.
type Delivery struct {
	Stream   Stream
	Seq      uint64 // It counts from 1 in each stream, or over all the streams of a name.
	Terminal string // Only a holder of this terminal's key, or of the data key, can use the name.
	Key      []byte // This is the caller's own key, if it gave one.
	Scope    string // Key is unique only within this: a terminal's name, or empty for holders of the data key.
	Head     Head   // It has the HTTP method, target and headers, if the request came through the proxy.
	Body     []byte
	Deadline time.Time // It is zero if there is none. A request that is late is not delivered.
	// Once says that Key is an idempotency key: the outcome is kept, and a repeat gets it.
	Once bool
	// Redelivered marks a request that may have run before a crash. Reject it
	// only if you know that it did not.
	Redelivered bool
	// Retried says that an operator has asked for this delivery of a dead letter. It is Redelivered too.
	Retried bool
}

func (d *Delivery) set(s *workers.Server, from *receiver.Delivery) {
	// The fields are set one by one, because a literal would be built and then copied.
	d.Scope = from.Scope
	d.Stream, d.Seq, d.Terminal = Stream{s, from.Stream}, uint64(from.Stream.Number(from.Seq)), from.Stream.Terminal()
	d.Key, d.Body, d.Redelivered, d.Deadline = from.Key, from.Body, from.IsRepeat(), time.Time{}
	d.Head, d.Once, d.Retried = from.Head, from.Once, from.Retried
	if from.Deadline != 0 {
		d.Deadline = time.Unix(0, from.Deadline)
	}
}

// A Handler runs requests. Make one with [Blocking], [Async] or an [Inbox]. If it panics,
// the request's outcome is unknown and the stream goes on. The stack goes to
// [Options.Logger], or without one to standard error.
type Handler handler

// The alias keeps the internal name out of the documentation.
type handler = workers.Handler

// Blocking returns a handler that calls f on up to n goroutines, for one
// request of a stream at a time. So a slow stream holds up no other while a
// goroutine is free.
//
// f returns the reply, which it may append to buf. An error from [Reject]
// rejects the request; any other makes its outcome unknown, with the error's text.
func Blocking(n int, f func(ctx context.Context, d *Delivery, buf []byte) ([]byte, error)) Handler {
	return Handler(workers.NewHandler(max(n, 1), true, func(s *workers.Server) workers.Handle {
		var d Delivery
		buf := make([]byte, 0, 4096)
		return func(ctx context.Context, from *receiver.Delivery) {
			d.set(s, from)
			reply, err := f(ctx, &d, buf)
			r := Responder{d.Stream, from.Seq}
			if err == nil {
				r.Reply(reply)
				// The reply may be the request's own body, so it is not kept as the buffer.
				if len(reply) > cap(buf) && len(reply) <= MaxBody {
					buf = make([]byte, 0, min(2*len(reply), MaxBody))
				}
			} else if _, rejected := errors.AsType[rejection](err); rejected {
				r.Reject(err.Error())
			} else {
				r.Unknown(err.Error())
			}
		}
	}))
}

type rejection string

func (r rejection) Error() string { return string(r) }

// Reject returns the error with which a [Blocking] handler says that it did
// nothing for a request, and why.
func Reject(reason string) error { return rejection(reason) }

// Async returns a handler that calls f on one goroutine, for each request in
// order, without waiting for answers. f must not block. It may answer at once,
// or later from any goroutine and in any order, but it must answer: a stream's
// outcomes go back in order.
func Async(f func(ctx context.Context, d *Delivery, r Responder)) Handler {
	return Handler(workers.NewHandler(1, false, func(s *workers.Server) workers.Handle {
		var d Delivery
		return func(ctx context.Context, from *receiver.Delivery) {
			d.set(s, from)
			f(ctx, &d, Responder{d.Stream, from.Seq})
		}
	}))
}

// A Responder answers one request. Only its first answer counts.
type Responder struct {
	stream Stream
	seq    wire.Seq
}

// Reply says that the request ran. It copies body.
func (r Responder) Reply(body []byte) { r.answer(wire.Replied, body) }

// Reject says that the request did not run.
func (r Responder) Reject(reason string) { r.answer(wire.Rejected, []byte(reason)) }

// Unknown says that the request may or may not have run.
func (r Responder) Unknown(reason string) { r.answer(wire.Unknown, []byte(reason)) }

func (r Responder) answer(kind wire.AnswerKind, body []byte) {
	r.stream.server.Answer(r.stream.stream, r.seq, kind, body)
}
