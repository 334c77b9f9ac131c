package wire

import (
	"cmp"
	"math"
	"strings"
)

// A NameID picks out a stream's name: two owners may use the same one, but no terminal holds it twice.
type NameID struct {
	Terminal string // It holds the name, or was the last to.
	Name     string
}

// Compare gives the order of a list of names.
func (id NameID) Compare(other NameID) int {
	return cmp.Or(strings.Compare(id.Terminal, other.Terminal), strings.Compare(id.Name, other.Name))
}

// AppendTo encodes id.
func (id NameID) AppendTo(b []byte) []byte { return AppendBytes(AppendBytes(b, id.Terminal), id.Name) }

// NameID reads a NameID.
func (r *Reader) NameID() NameID { return NameID{string(r.Bytes(MaxName)), string(r.Bytes(MaxKey))} }

// A NameEntry describes a stream's name. The reply to ListNames is a page of them, and is
// empty after the last.
type NameEntry struct {
	NameID
	Owned, Open   bool
	Next          Seq
	Unread, Bytes int
}

// AppendTo encodes e.
func (e *NameEntry) AppendTo(b []byte) []byte {
	b = AppendBool(AppendBool(e.NameID.AppendTo(b), e.Owned), e.Open)
	return AppendUvarint(AppendUvarint(AppendUvarint(b, e.Next), e.Unread), e.Bytes)
}

// NameEntry reads a NameEntry.
func (r *Reader) NameEntry() NameEntry {
	return NameEntry{r.NameID(), r.Bool(), r.Bool(), r.Seq(), r.UpTo(math.MaxInt), r.UpTo(math.MaxInt)}
}
