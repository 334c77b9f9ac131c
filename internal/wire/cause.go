package wire

// A Cause says who rejected a request, or why, so that a program need not read the
// reason's text. It takes five bits.
type Cause uint8

// These are the causes. Stored answers keep their numbers.
const (
	CauseUnstated        Cause = iota // The answer was stored before there were causes.
	CauseHandler                      // The upstream's handler, or a connector, rejected it.
	CauseProcessor                    // A node's processor rejected it.
	CauseHalt                         // Traffic is halted.
	CauseBlock                        // Its terminal is blocked.
	CauseDeadline                     // Its deadline had passed.
	CauseKeyReused                    // Its idempotency key belongs to another request.
	CauseBusy                         // The upstream is at a limit.
	CauseJournalReplaced              // The upstream has lost the journal that would know of a repeat.
	CauseUnsupported                  // The cluster cannot do, or does not understand, what it asks.
	CauseFenced                       // A later stream has claimed the name.
	CauseEarlierRejected              // An earlier request of its hand-over was rejected.

	// MaxCause is the highest cause that can be encoded.
	MaxCause Cause = 31
)

const (
	answerKindBits = 3
	answerKindMask = 1<<answerKindBits - 1
)

// Because returns the first byte of an answer of kind k.
func (k AnswerKind) Because(c Cause) byte { return byte(k) | byte(c)<<answerKindBits }

// CauseOf returns the cause of a rejection on the way back.
func CauseOf(answer []byte) Cause { return Cause(answer[0] >> answerKindBits) }
