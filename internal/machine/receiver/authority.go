package receiver

import (
	"github.com/understudy-ha/understudy/internal/machine/idempotency"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// An authority knows who else may run a machine's requests. An upstream is alone,
// whereas a [Connector] shares them with the other node's.
type authority interface {
	// admit sees each segment first, and reports whether the machine should take it.
	admit(seg *wire.Segment) bool
	onRollCallReply(body []byte)
	// opened is told of a stream that the machine has just given a ticket.
	opened(s *Stream)
	// flush sends what is due, and returns when it must next be called.
	flush(now mono.Time) mono.Time
	// ownsAnswers reports whether every answer that a terminal holds came from this machine.
	ownsAnswers() bool

	// holdsBack reports whether a request must not start for now. It is asked again later.
	holdsBack(d *Delivery) bool
	// elsewhere says what another process made of a request that may have run.
	elsewhere(d *Delivery) history
	// keyInFlux reports whether more is about to be learned of a key, as [idempotency.Table.Look] found it.
	keyInFlux(r idempotency.Request, use idempotency.Use) bool
	// skipped is told of a request with a key that is answered without running.
	skipped(r idempotency.RequestID)
	// takesRepeats reports whether the handler may be given a request that may have run.
	takesRepeats() bool

	// withheld returns the outcome of a request that is kept from the handler.
	withheld(d *Delivery, why wire.Cause, reason []byte) (wire.AnswerKind, []byte)
	// failed returns the kind of an outcome other than a reply, and whether a repeat may run.
	failed(s *Stream, seq wire.Seq, kind wire.AnswerKind) (_ wire.AnswerKind, freesKey bool)
	mayPush() error

	// idle is told that one of a stream's requests has been answered.
	idle(s *Stream)
	// retiring is told that an ended stream is about to be freed.
	retiring(s *Stream)
}

// sole is the authority of an upstream, which alone decides whether a request has run.
type sole struct{}

func (sole) admit(*wire.Segment) bool                            { return true }
func (sole) onRollCallReply([]byte)                              {}
func (sole) flush(mono.Time) mono.Time                           { return mono.Never }
func (sole) opened(*Stream)                                      {}
func (sole) ownsAnswers() bool                                   { return true }
func (sole) holdsBack(*Delivery) bool                            { return false }
func (sole) elsewhere(*Delivery) history                         { return history{} }
func (sole) keyInFlux(idempotency.Request, idempotency.Use) bool { return false }
func (sole) skipped(idempotency.RequestID)                       {}
func (sole) takesRepeats() bool                                  { return true }
func (sole) mayPush() error                                      { return nil }
func (sole) idle(*Stream)                                        {}
func (sole) retiring(*Stream)                                    {}

// What may have run before cannot be called rejected.
func (sole) withheld(d *Delivery, _ wire.Cause, reason []byte) (wire.AnswerKind, []byte) {
	if d.Redelivered {
		return wire.Unknown, append([]byte("it may have run before a crash, and was not run again: "), reason...)
	}
	return wire.Rejected, reason
}

func (sole) failed(_ *Stream, _ wire.Seq, kind wire.AnswerKind) (wire.AnswerKind, bool) {
	return kind, kind == wire.Rejected
}
