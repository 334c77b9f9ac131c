package fix

import (
	"slices"

	tag "github.com/understudy-ha/understudy/fix"
	"github.com/understudy-ha/understudy/internal/fixwire"
	"github.com/understudy-ha/understudy/internal/machine/facts"
	"github.com/understudy-ha/understudy/internal/wire"
)

// These are the sorts of fact about messages. format.go has the format.
const (
	factInbound   = 1 // The venue's message with this number is this one.
	factOrder     = 2 // This order was written at our number.
	factSent      = 3 // This message, which has no slot, was written at this time.
	factRefused   = 4 // This request was refused at this time.
	factGapFill   = 5 // The venue passed over its numbers from this one, unless a message overrides that.
	factForgotten = 6 // The venue's messages below this number are no longer kept.
	factUse       = 7 // The order at our number has this ClOrdID and this fingerprint.
)

// A record is a fact about a message, decoded.
type record struct {
	sort   byte
	period period
	number number
	at     int64  // It is in nanoseconds of Unix time.
	end    number // A gap fill reaches up to it.

	terminal, message []byte
	// detail is the reason for a refusal, a fingerprint, or the ClOrdID that a rejection names only by its number.
	detail []byte
}

// named returns a message of the venue's, with a field for the ClOrdID if it rejects a request by number.
func (r record) named() []byte {
	if len(r.detail) == 0 {
		return r.message
	}
	return tag.Append(slices.Clip(r.message), fixwire.BusinessRejectRefID, r.detail)
}

func (r *record) appendTo(b []byte) []byte {
	b = wire.AppendUvarint(wire.AppendUvarint(append(b, byte(facts.KindFIXMessage), r.sort), r.period), r.number)
	b = wire.AppendUvarint(wire.AppendUvarint(b, r.at), r.end)
	return append(wire.AppendBytes(wire.AppendBytes(b, r.terminal), r.detail), r.message...)
}

func decode(fact []byte) (record, bool) {
	r := wire.Read(fact[1:])
	rec := record{sort: r.Byte(), period: period(r.Seq()), number: number(r.Seq()), at: int64(r.Uvarint()), end: number(r.Seq()),
		terminal: r.Bytes(wire.MaxName), detail: r.Bytes(maxQuoted), message: r.Rest()}
	return rec, r.OK()
}

func (e *entry) record() record {
	r, _ := decode(e.fact) // It was read once before it was kept.
	return r
}
