package wire

import "encoding/binary"

// Progress names a quorum and a point in its history. The upstream remembers the
// latest, so that a quorum which lacks that point can tell that it has lost state.
// The zero value is no quorum.
type Progress struct {
	Quorum uint64 // It is random for each founding.
	Term   uint64
	Leader uint64 // It is random for each term, since a restored quorum uses terms again.
	Index  uint64 // This entry was committed in that term, or before.
}

// AppendTo encodes p.
func (p Progress) AppendTo(b []byte) []byte {
	b = AppendUvarint(b, p.Term)
	if p.Term == 0 {
		return b
	}
	return AppendUvarint(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, p.Quorum), p.Leader), p.Index)
}

// Progress reads what Progress.AppendTo wrote.
func (r *Reader) Progress() Progress {
	term := r.Uvarint()
	if term == 0 {
		return Progress{}
	}
	return Progress{Term: term, Quorum: r.Uint64(), Leader: r.Uint64(), Index: r.Uvarint()}
}
