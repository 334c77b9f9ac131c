package wire

import "fmt"

// A JournalID tells one upstream's journal from any other. Zero stands for no journal.
type JournalID uint64

func (id JournalID) String() string {
	if id == 0 {
		return "none"
	}
	return fmt.Sprintf("%016x", uint64(id))
}

// A Verdict is what a node makes of the upstream's journal.
type Verdict uint8

// These are the verdicts. They concern only the requests that a journal keeps from
// running twice: claims of names, and those with an idempotency key.
const (
	JournalUnchecked Verdict = iota // The node cannot say yet, so those requests wait.
	JournalAccepted                 // It is the one that the members remember, or there has never been one.
	JournalReplaced                 // The members remember another, so those requests are rejected.
	JournalRestored                 // It has lost its end. That is as JournalReplaced, and ends the streams that it holds too.
)

// JournalReplacedText is what terminals and the upstream's log say of a journal that was replaced.
const JournalReplacedText = "the upstream has lost its journal, or the end of it, so named streams and idempotency keys are refused: " +
	"start it on that journal again, or run `understudy accept` to go on without what it knew"
