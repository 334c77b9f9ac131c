package wire

import "encoding/binary"

// Refusal is why the upstream does not, or no longer, serve a stream.
type Refusal uint8

// These are the refusals.
const (
	RefusedUnknown Refusal = iota // It does not know the ticket: closed, expired, or lost in a restart.
	RefusedStreams                // It is at its limit of streams.
	RefusedBytes                  // It is at its limit of queued bytes.
	RefusedFenced                 // A later stream has claimed this one's name.
	RefusedExpired                // Only a quorum's Close has this: the stream's terminal fell silent.

	// RefusedRevoked is never sent. A terminal ends its streams with it on a KindRevoked.
	RefusedRevoked Refusal = 255
)

func (r Refusal) String() string {
	switch r {
	case RefusedUnknown:
		return "the upstream does not know the stream: it restarted or was restored, or the stream expired"
	case RefusedStreams:
		return "this terminal is at its share of the limit of streams (limits.streams)"
	case RefusedBytes:
		return "this terminal is at its share of the limit of queued bytes (limits.queue_bytes)"
	case RefusedFenced:
		return "a later stream has claimed this one's name"
	case RefusedRevoked:
		return "this terminal's key has been revoked: an operator can issue another"
	}
	return "the upstream refused the stream"
}

// A Notice is the body of Open, Opened, Close and Refused. Nodes pass notices
// on without keeping state for them.
type Notice struct {
	StreamHeader         // Open has no ticket yet. Close has the final Acked.
	Epoch        Epoch   // The node that passed it on has this epoch.
	Return       Address // This is the terminal, or Everyone if the upstream does not know it.
	Refusal      Refusal
	Terminal     []byte  // A node puts the terminal's name in an Open.
	HandOver     bool    // Open asks a quorum to answer each request itself, once it holds it.
	Clock        Reading // An Opened has it, as a Beacon does.
}

// AppendTo encodes n.
func (n *Notice) AppendTo(b []byte) []byte {
	b = append(b, n.Stream[:]...)
	b = n.Ticket.AppendTo(b)
	b = AppendUvarint(b, n.Acked.Outcomes)
	b = AppendUvarint(b, n.Acked.Events)
	b = AppendUvarint(b, n.Epoch)
	b = binary.BigEndian.AppendUint64(b, uint64(n.Return))
	b = append(b, byte(n.Refusal))
	b = AppendBytes(b, n.Terminal)
	return n.Clock.AppendTo(AppendBool(b, n.HandOver))
}

// Decode reads a notice.
func (n *Notice) Decode(body []byte) bool {
	r := Read(body)
	r.Fill(n.Stream[:])
	n.Ticket = r.Ticket()
	n.Acked = Acked{Outcomes: r.Seq(), Events: r.Seq()}
	n.Epoch = Epoch(r.Uvarint())
	n.Return = Address(r.Uint64())
	n.Refusal = Refusal(r.Byte())
	n.Terminal = r.Bytes(MaxName)
	n.HandOver, n.Clock = r.Bool(), r.Reading()
	return r.OK()
}
