package wire

import "encoding/binary"

// RequestKind says what the upstream does with a request.
type RequestKind uint8

// These are the kinds of request.
const (
	Run        RequestKind = iota // The handler gets the body.
	Reject                        // A node rejected it; the body is the reason.
	Claim                         // It is the first item of a named stream; the body is the name.
	Finish                        // It frees the name of its stream; the body is a note for later holders.
	ListNames                     // It asks for the names after the NameID in the body.
	DeleteName                    // It frees the name whose NameID is the body.
)

// TakesName reports whether a request of this kind can take a name from its holder.
func (k RequestKind) TakesName() bool { return k == Claim || k == DeleteName }

// A Use says what a request's stream is for. Each request repeats it, so that it
// passes through a quorum's log with them.
type Use uint8

// These are the uses of a stream.
const (
	Conversation Use = iota // Its terminal reads outcomes and events.
	Calls                   // It is one of a pool that carries independent calls, and nobody reads its events.
	HandedOver              // Its terminal reads only a quorum's acceptances.
)

const (
	requestKindMask = 0x07
	flagKey         = 0x08
	flagDeadline    = 0x10
	flagRedelivered = 0x20
	flagOnce        = 0x40
	flagHead        = 0x80
	useShift        = 8
	useMask         = 0x03
	flagClock       = 1 << 10
	causeShift      = 11
	flagRetried     = 1 << 16
	knownFlags      = flagRetried<<1 - 1
)

// A Request is an item on the way to the upstream.
type Request struct {
	Kind        RequestKind
	Cause       Cause // It is set if Kind is Reject.
	Use         Use
	Redelivered bool   // It may have run before, under another ticket.
	Retried     bool   // It is a dead letter's retry, which an unknown outcome under its key does not stop.
	Key         []byte // This is the caller's own key, if it gave one.
	Deadline    int64  // It is in nanoseconds on Clock, or zero for none.
	Clock       ClockID
	// Once makes Key an idempotency key: a later request with the same key gets this
	// one's outcome, provided that it has the same Fingerprint.
	Once        bool
	Fingerprint Fingerprint
	Head        []byte // It holds the HTTP method, target and headers that go with Body.
	Body        []byte
}

// IsRepeat reports whether a handler may have had q before. That is so of every retry,
// since a handler may have rejected the request as a repeat.
func (q *Request) IsRepeat() bool { return q.Redelivered || q.Retried }

// A Fingerprint stands for what a request asks. Its terminal computes it, so it
// stays the same whatever a Processor makes of the body.
type Fingerprint uint64

// AppendHead encodes all but q.Body, which follows to the end of the item.
func (q *Request) AppendHead(b []byte) []byte {
	flags := byte(q.Kind) | flag(len(q.Key) > 0, flagKey) | flag(q.Deadline != 0, flagDeadline) |
		flag(q.Redelivered, flagRedelivered) | flag(q.Once, flagOnce) | flag(len(q.Head) > 0, flagHead)
	var high uint64
	if q.Clock != 0 {
		high |= flagClock
	}
	if q.Retried {
		high |= flagRetried
	}
	b = AppendUvarint(b, uint64(flags)|high|uint64(q.Use)<<useShift|uint64(q.Cause)<<causeShift)
	if len(q.Key) > 0 {
		b = AppendBytes(b, q.Key)
	}
	if q.Deadline != 0 {
		b = binary.BigEndian.AppendUint64(b, uint64(q.Deadline))
	}
	if q.Clock != 0 {
		b = AppendUvarint(b, q.Clock)
	}
	if q.Once {
		b = binary.BigEndian.AppendUint64(b, uint64(q.Fingerprint))
	}
	if len(q.Head) > 0 {
		b = AppendBytes(b, q.Head)
	}
	return b
}

// IsOnce reports whether an item is a request with an idempotency key, without decoding it.
func IsOnce(item []byte) bool { return item[0]&flagOnce != 0 }

// IsRun reports whether an encoded request is of the kind Run.
func IsRun(item []byte) bool { return RequestKind(item[0]&requestKindMask) == Run }

// Decode reads a request.
func (q *Request) Decode(item []byte) bool {
	if len(item) > 0 && item[0] == byte(Run) { // Nearly every request has no flags.
		*q = Request{Body: item[1:]}
		return len(q.Body) <= MaxBody
	}
	r := Read(item)
	flags := r.Uvarint()
	*q = Request{Kind: RequestKind(flags & requestKindMask), Redelivered: flags&flagRedelivered != 0, Once: flags&flagOnce != 0}
	q.Use, q.Cause = Use(flags>>useShift&useMask), Cause(flags>>causeShift)&MaxCause
	q.Retried = flags&flagRetried != 0
	if flags&flagKey != 0 {
		q.Key = r.Bytes(MaxKey)
	}
	if flags&flagDeadline != 0 {
		q.Deadline = int64(r.Uint64())
	}
	if flags&flagClock != 0 {
		q.Clock = ClockID(r.Uvarint())
	}
	if q.Once {
		q.Fingerprint = Fingerprint(r.Uint64())
	}
	if q.Once && len(q.Key) == 0 {
		r.Fail()
	}
	if flags&flagHead != 0 {
		q.Head = r.Bytes(MaxHead)
	}
	q.Body = r.Rest()
	// A field that a later release added cannot be skipped, nor its meaning ignored.
	return r.OK() && q.Kind <= DeleteName && flags <= knownFlags && len(q.Body) <= MaxBody
}

// AnswerKind is the first byte of an item on the way back; the body follows.
// Outcomes come in the order of their requests, so they carry no number.
type AnswerKind uint8

// These are the kinds of answer.
const (
	Replied  AnswerKind = iota // The body is the reply.
	Rejected                   // The request did not run; the body is the reason.
	Unknown                    // It may have run; the body is the reason.
	Event                      // It is no outcome: the upstream sent it unasked.
	// Inherited is no outcome of this stream either. The body is a whole answer
	// that an earlier stream of the same name had not acknowledged.
	Inherited
)

// KindOf returns the kind of an item on the way back.
func KindOf(answer []byte) AnswerKind { return AnswerKind(answer[0] & answerKindMask) }

// IsOutcome reports whether an item on the way back settles the stream's next request.
func IsOutcome(answer []byte) bool { return KindOf(answer) < Event }

// Count adds one item of the way back.
func (a *Acked) Count(answer []byte) {
	if IsOutcome(answer) {
		a.Outcomes++
	} else {
		a.Events++
	}
}

// Claimed is the reply to a claim.
type Claimed struct {
	Next    Seq      // The next request has this number in the name's own count.
	Unread  Seq      // So many outcomes before that follow as Inherited.
	LastKey []byte   // The request before Next had this key.
	Notes   [][]byte // Earlier holders left these when they finished.
}

// AppendTo encodes c.
func (c *Claimed) AppendTo(b []byte) []byte {
	b = AppendBytes(AppendUvarint(AppendUvarint(b, c.Next), c.Unread), c.LastKey)
	b = AppendUvarint(b, len(c.Notes))
	for _, note := range c.Notes {
		b = AppendBytes(b, note)
	}
	return b
}

// Decode reads the reply to a claim.
func (c *Claimed) Decode(body []byte) bool {
	r := Read(body)
	*c = Claimed{Next: r.Seq(), Unread: r.Seq(), LastKey: r.Bytes(MaxKey)}
	for range r.UpTo(r.Len()) {
		c.Notes = append(c.Notes, r.Bytes(MaxNote))
	}
	return r.OK() && c.Unread < c.Next
}

// NamedNumber returns the name's number for request seq of a stream whose claim,
// request 1, was answered with next.
func NamedNumber(next, seq Seq) Seq { return next + seq - 2 }
