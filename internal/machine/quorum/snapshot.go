package quorum

import (
	"github.com/understudy-ha/understudy/internal/wire"
)

// stateVersion 2 added the history, the dead letters, and a stream's fields from its rejection's cause on.
// Version 3 added the backend, and a stream's name. Version 4 added a stream's fields after that.
const stateVersion = 4

func (st *state) encode() []byte {
	b := st.roster.appendTo(wire.AppendUvarint(wire.AppendUvarint([]byte{stateVersion}, st.incarnation), st.opened))
	b = append(wire.AppendUvarint(st.appendHistory(b), st.lastLetter), byte(st.backend))
	for i := range st.streams.Len() {
		b = st.streams.At(i).appendTo(b)
	}
	for i := range st.letters.Len() {
		if s := st.letters.At(i); !s.letter.retrying {
			b = s.appendTo(b)
		}
	}
	return b
}

// decode replaces the state. It keeps pointers into data.
func (st *state) decode(data []byte) bool {
	r := wire.Read(data)
	version := r.Byte()
	if version < 1 || version > stateVersion {
		return false
	}
	*st = state{incarnation: r.Uvarint(), opened: r.Uvarint(), roster: readRoster(&r), pin: st.pin}
	if version > 1 {
		st.history, st.lastLetter = readHistory(&r), r.Uvarint()
	}
	if version > 2 {
		st.backend = backendKind(r.UpTo(int(inConnector)))
	}
	for r.Len() > 0 {
		s := readStream(&r, version)
		if st.holder(s.id) != nil {
			return false
		}
		if s.letter != nil {
			st.letters.Add(s.id, s)
		}
		if s.letter == nil || s.letter.retrying {
			st.streams.Add(s.id, s)
		}
	}
	return r.OK()
}

func (s *stream) appendTo(b []byte) []byte {
	b = wire.AppendBytes(wire.AppendUvarint(append(b, s.id[:]...), s.ticketNumber), s.terminal)
	b = wire.AppendBytes(wire.AppendBool(wire.AppendBool(b, s.handOver), s.detached), s.rejection.reason)
	b = s.ticket.AppendTo(appendAcked(appendAcked(wire.AppendUvarint(b, s.last), s.done), s.settled))
	b = wire.AppendUvarint(wire.AppendUvarint(b, s.sendLimit), s.maybeRanThrough)
	b = wire.AppendUvarint(append(b, byte(s.rejection.cause)), len(s.setAside))
	for _, seq := range s.setAside {
		b = wire.AppendUvarint(b, seq)
	}
	b = wire.AppendBool(b, s.letter != nil)
	if s.letter != nil {
		b = s.letter.appendTo(b)
	}
	b = wire.AppendBool(wire.AppendBytes(b, s.name), s.expired)
	if s.letter != nil {
		b = append(b, s.letter.from[:]...)
	}
	return b
}

func readStream(r *wire.Reader, version byte) *stream {
	s := &stream{}
	r.Fill(s.id[:])
	s.ticketNumber, s.terminal, s.handOver, s.detached = r.Uvarint(), r.Bytes(wire.MaxName), r.Bool(), r.Bool()
	s.rejection.reason, s.last, s.done, s.settled = r.Bytes(maxReason), r.Seq(), readAcked(r), readAcked(r)
	s.ticket, s.sendLimit, s.maybeRanThrough = r.Ticket(), r.Seq(), r.Seq()
	if version == 1 {
		return s
	}
	s.rejection.cause = wire.Cause(r.Byte())
	for range r.UpTo(r.Len()) {
		s.setAside = append(s.setAside, r.Seq())
	}
	if r.Bool() {
		s.letter = readLetter(r)
	}
	if version > 2 {
		s.name = string(r.Bytes(wire.MaxKey))
	}
	if version > 3 {
		s.expired = r.Bool()
		if s.letter != nil {
			r.Fill(s.letter.from[:])
		}
	}
	return s
}
