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

// maxAtShare keeps a presence within a record.
const maxAtShare = 4

func appendAtShare(b []byte, list []AtShare) []byte {
	list = list[:min(len(list), maxAtShare)]
	b = AppendUvarint(b, len(list))
	for _, s := range list {
		b = append(AppendBytes(b, s.Terminal), byte(s.Limit))
	}
	return b
}

func readAtShare(r *Reader) (list []AtShare) {
	for range r.UpTo(maxAtShare) {
		list = append(list, AtShare{string(r.Bytes(MaxName)), LimitName(r.UpTo(len(limitNames) - 1))})
	}
	return list
}
