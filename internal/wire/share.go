package wire

// A LimitName says which shared limit is meant.
type LimitName uint8

// These are the limits that a terminal can be reported to have its share of.
const (
	LimitStreams LimitName = iota
	LimitNames
	LimitRequestBytes
	LimitAnswerBytes
	LimitBacklog
	LimitDeadLetters
)

var limitNames = [...]string{"streams", "names", "request_bytes", "answer_bytes", "backlog", "dead_letters"}

func (n LimitName) String() string { return limitNames[n] }

// AtShare says that a terminal holds all that it may of a limit.
type AtShare struct {
	Terminal string
	Limit    LimitName
}
