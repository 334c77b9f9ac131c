package node

import (
	"fmt"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/internal/driver/panics"
	"github.com/understudy-ha/understudy/internal/httpgw/envelope"
	"github.com/understudy-ha/understudy/internal/machine/relay"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/upstream"
)

// A Processor checks each request just before the primary forwards it.
//
// It runs on the node's working loop, so it must not block: a primary that
// stalls is replaced. It must keep no state, since after a failover the other
// node checks some requests again, and either verdict may be the one that
// counts. Checks that need state belong in the upstream's handler.
//
// If it panics, the request is rejected, and the stack goes to the node's log, or
// without one to standard error.
type Processor func(r *Request) Verdict

// A Request is what a [Processor] sees. Neither it nor its slices may be changed,
// or kept after the call.
type Request struct {
	Terminal string // Only a holder of this terminal's key, or of the data key, can use the name.
	Key      []byte // This is the caller's own key, if it gave one.
	Body     []byte
	// Head is the HTTP method, target and headers, if the request has them. With an HTTP
	// connector it is the start of Body, which is a whole envelope.
	Head upstream.Head

	settings *settings.Snapshot
	buffer   []byte
}

// Setting returns the value of the live setting "app." + name. With a connector
// it finds none: there a verdict must depend on the request alone.
func (r *Request) Setting(name string) (value string, ok bool) {
	if r.settings == nil { // A test made it.
		return "", false
	}
	return r.settings.App(name)
}

// Buffer returns an empty slice to append a body for [Rewrite] to, which spares
// an allocation.
func (r *Request) Buffer() []byte { return r.buffer[:0] }

// A Verdict comes from [Pass], [Rewrite] or [Reject]. The zero value rejects.
type Verdict struct {
	action action
	exempt bool
	body   []byte
	reason string
}

type action uint8

const (
	reject action = iota
	pass
	rewrite
)

// Pass lets the request go as it is.
func Pass() Verdict { return Verdict{action: pass} }

// Rewrite lets the request go with another body, which the node copies. If that
// is over 1 MiB, the request is rejected.
func Rewrite(body []byte) Verdict { return Verdict{action: rewrite, body: body} }

// Reject keeps the request from the handler. The terminal is told the reason.
func Reject(reason string) Verdict { return Verdict{reason: reason} }

// Exempt lets the request, such as a cancel, through a halt, a block or a rate
// limit. It still keeps its place behind the earlier requests of its stream.
func (v Verdict) Exempt() Verdict {
	v.exempt = true
	return v
}

// String describes the verdict, for a Processor's tests: "pass", "rewrite: BODY"
// or "reject: REASON", after "exempt " if it is.
func (v Verdict) String() string {
	text := [...]string{reject: "reject: " + v.reason, pass: "pass", rewrite: "rewrite: " + string(v.body)}[v.action]
	if v.exempt {
		return "exempt " + text
	}
	return text
}

// A processorAdapter puts a Processor in the relay's terms.
type processorAdapter struct {
	process Processor
	request Request
	panics  *panics.Reporter
}

func (p Processor) adapt(log zerolog.Logger) relay.Processor {
	if p == nil {
		return nil
	}
	s := &processorAdapter{process: p, panics: panics.NewReporter(log)}
	return s.check
}

func (s *processorAdapter) check(terminal string, live *settings.Snapshot, q *wire.Request) relay.Verdict {
	r := &s.request
	r.Terminal, r.Key, r.Body, r.settings = terminal, q.Key, q.Body, live
	r.Head = q.Head
	if len(r.Head) == 0 {
		r.Head = upstream.Head(envelope.HeadOf(q.Body))
	}
	v := s.call()
	if len(v.body) > wire.MaxBody {
		v = Reject(fmt.Sprintf("the node's processor made a body of %d bytes; the limit is %d", len(v.body), wire.MaxBody))
	}
	switch v.action {
	case pass:
	case rewrite:
		// The new body may be the Processor's own, so it is not kept as the buffer.
		q.Body = v.body
		if len(v.body) > cap(r.buffer) {
			r.buffer = make([]byte, 0, min(2*len(v.body), wire.MaxBody))
		}
	case reject:
		r.buffer = append(r.buffer[:0], v.reason[:min(len(v.reason), wire.MaxBody)]...)
		q.Kind, q.Body = wire.Reject, r.buffer
	}
	return relay.Verdict{Changed: v.action != pass, Exempt: v.exempt}
}

func (s *processorAdapter) call() (v Verdict) {
	defer func() {
		if p := recover(); p != nil {
			v = Reject("the node's processor panicked")
			if event := s.panics.Event(p); event != nil {
				// The writing is done off the loop, which a log that blocks must not stop.
				go event.Str("terminal", s.request.Terminal).Msg("the processor panicked")
			}
		}
	}()
	return s.process(&s.request)
}
