package quorum

import (
	"slices"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// defaultMaxLetters bounds the dead letters, since every snapshot lists them all.
	defaultMaxLetters = 10_000
	maxLetterReason   = 512
)

// A failure is why a request became a dead letter.
type failure uint8

const (
	failureRejected failure = iota
	failureUnknown
	failureSetAside
)

func (f failure) report() report.Failure {
	return [...]report.Failure{report.Rejected, report.Failed, report.SetAside}[f]
}

// A letter is what makes a stream a dead letter. Such a stream is a detached
// hand-over of one request, so the log keeps and moves that request like any
// other. It is delivered only while an operator retries it.
type letter struct {
	number   uint64        // The operator knows it by this number, which outlasts a retry that fails.
	origin   wire.StreamID // It was accepted on this stream.
	from     wire.StreamID // It was last taken from this one: its origin, or a retry's.
	failure  failure
	reason   []byte
	at       uint64 // It is in Unix milliseconds, by the leader's clock.
	retries  uint64 // So many have failed.
	retrying bool
	// mayHaveRun takes a rejection at its word, unless the quorum knows of an earlier delivery.
	mayHaveRun bool
}

func (k *letter) appendTo(b []byte) []byte {
	b = append(append(wire.AppendUvarint(b, k.number), k.origin[:]...), byte(k.failure))
	b = wire.AppendUvarint(wire.AppendUvarint(wire.AppendBytes(b, k.reason), k.at), k.retries)
	return wire.AppendBool(wire.AppendBool(b, k.retrying), k.mayHaveRun)
}

func readLetter(r *wire.Reader) *letter {
	k := &letter{number: r.Uvarint()}
	r.Fill(k.origin[:])
	k.from = k.origin // A state before version 4 has no other.
	k.failure, k.reason = failure(r.UpTo(int(failureSetAside))), slices.Clone(r.Bytes(maxLetterReason))
	k.at, k.retries, k.retrying, k.mayHaveRun = r.Uvarint(), r.Uvarint(), r.Bool(), r.Bool()
	return k
}

// holder returns the stream or the dead letter with the given id, or nil.
func (st *state) holder(id wire.StreamID) *stream {
	if s := st.streams.Get(id); s != nil {
		return s
	}
	return st.letters.Get(id)
}

// keep makes a dead letter of one of a stream's requests. The opMove that follows
// in the same entry gives the letter its copy of the request.
func (st *state) keep(from *stream, o *op) {
	r := wire.Read(o.data)
	s := &stream{terminal: from.terminal, accounts: from.accounts, handOver: true, detached: true, last: o.seq, done: wire.Acked{Outcomes: o.seq - 1}}
	r.Fill(s.id[:])
	k := readLetter(&r)
	if o.seq <= from.done.Outcomes || slices.Contains(from.setAside, o.seq) || st.holder(s.id) != nil {
		return
	}
	k.from = from.id
	k.mayHaveRun = o.seq <= from.maybeRanThrough || k.failure == failureUnknown || k.failure == failureSetAside && o.seq <= from.sendLimit
	if k.failure == failureSetAside {
		from.setAside = append(from.setAside, o.seq)
	}
	if earlier := from.letter; earlier != nil {
		k.number, k.origin, k.retries = earlier.number, earlier.origin, earlier.retries+1
		k.mayHaveRun = k.mayHaveRun || earlier.mayHaveRun
		st.removeLetter(from)
		from.letter = nil
	} else {
		st.lastLetter++
		k.number, k.origin = st.lastLetter, from.id
	}
	s.letter = k
	st.addLetter(s)
}

// retry puts a dead letter back among the streams. It stays listed until it has run.
func (st *state) retry(id wire.StreamID) {
	if s := st.letters.Get(id); s != nil && !s.letter.retrying {
		s.letter.retrying = true
		st.streams.Add(id, s)
	}
}

// discard drops the dead letters with the numbers from first to last.
func (st *state) discard(first, last uint64) {
	for s := range st.letters.All() {
		if s.letter.discardable(first, last) {
			st.finish(s, wire.Acked{Outcomes: s.last})
			st.removeLetter(s)
		}
	}
}

func (k *letter) discardable(first, last uint64) bool {
	return first <= k.number && k.number <= last && !k.retrying
}

// findLetter returns a dead letter that matches, or nil.
func (st *state) findLetter(match func(*stream) bool) *stream {
	for s := range st.letters.All() {
		if match(s) {
			return s
		}
	}
	return nil
}

// letterOf returns the dead letter that a request has become, or nil.
func (st *state) letterOf(origin wire.StreamID, seq wire.Seq) *stream {
	return st.findLetter(func(s *stream) bool { return s.last == seq && s.letter.origin == origin })
}

// letterFrom is letterOf for the stream that the request was last taken from.
func (st *state) letterFrom(from wire.StreamID, seq wire.Seq) *stream {
	return st.findLetter(func(s *stream) bool { return s.last == seq && s.letter.from == from })
}

// stillOwing returns the stream that a letter was set aside from, while the request may yet run there.
func (st *state) stillOwing(s *stream) *stream {
	if from := st.streams.Get(s.letter.from); from != nil && s.letter.mayHaveRun && slices.Contains(from.setAside, s.last) {
		return from
	}
	return nil
}
