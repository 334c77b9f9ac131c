package wire

import "encoding/binary"

// A Census is the body of KindCensus, with which a terminal keeps all its streams
// alive at once. A node or an upstream that knows other streams of that terminal
// sends it back as KindRecount, and the terminal then polls each.
type Census struct {
	Epoch  Epoch   // The node that passed it on has this epoch.
	Return Address // This is the terminal.
	// Through is the highest ticket number that is counted. Newer streams are left out,
	// since word of them may still be on its way.
	Through uint64
	Sum     uint64
}

// Count adds a stream to the census, and reports false if it is too new for that.
func (c *Census) Count(h *StreamHeader) bool {
	if h.Ticket.Number > c.Through {
		return false
	}
	c.Sum += binary.BigEndian.Uint64(h.Stream[:]) | 1
	return true
}

// AppendTo encodes c.
func (c *Census) AppendTo(b []byte) []byte {
	b = binary.BigEndian.AppendUint64(AppendUvarint(b, c.Epoch), uint64(c.Return))
	return binary.BigEndian.AppendUint64(AppendUvarint(b, c.Through), c.Sum)
}

// Decode reads a census.
func (c *Census) Decode(body []byte) bool {
	r := Read(body)
	*c = Census{Epoch: Epoch(r.Uvarint()), Return: Address(r.Uint64()), Through: r.Uvarint(), Sum: r.Uint64()}
	return r.OK()
}
