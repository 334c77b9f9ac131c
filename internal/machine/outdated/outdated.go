// Package outdated tells a terminal that speaks version 1 of the wire to upgrade.
//
// Such a terminal drops every datagram of a later version, and would report that no
// node answers. The only text that it shows is a rejection's reason. So a node opens its
// streams with a ticket that no upstream has, and rejects each request. Nothing else of
// version 1 is spoken, and nothing here reaches the upstream.
package outdated

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// Reason is what the terminal's program is told.
const Reason = "the cluster speaks version 2 of the wire, and this program version 1: upgrade it"

// These are version 1's numbers.
const (
	headerSize           = 42
	audienceRequests     = 1
	audienceResponses    = 3
	kindSegment          = 1
	kindOpen, kindOpened = 2, 3
	kindClose            = 4
	kindRefused          = 5
	kindBeacon           = 8
	answerRejected       = 1

	flagReceipt, flagFragment, flagRound = 2, 8, 16
)

const (
	// answerEvery bounds the work, since each datagram costs a key's derivation.
	answerEvery = 2 * time.Millisecond
	// mostRejections fit the smallest datagram. The terminal sends the other requests again.
	mostRejections = 4
)

// noTicket is the ticket of every stream that is opened here.
var noTicket = wire.Ticket{Incarnation: 1, Number: 0}

// A Responder answers the datagrams of outdated terminals.
type Responder struct {
	sender  [16]byte
	counter uint64
	nextAt  mono.Time
}

// New returns a responder. Sender must be random for each process.
func New(sender [16]byte) *Responder { return &Responder{sender: sender} }

// Answer returns the datagram to send back, or nil. Key is the cluster's data key.
func (r *Responder) Answer(now mono.Time, key, datagram []byte) []byte {
	if now < r.nextAt || len(datagram) < headerSize || datagram[0] != 1 || datagram[1] != audienceRequests {
		return nil
	}
	r.nextAt = now.Add(answerEvery)
	header, from := datagram[:headerSize], datagram[10:26]
	records, err := cipherOf(key, from).Open(nil, nonceOf(header), datagram[headerSize:], header)
	if err != nil {
		return nil
	}
	r.counter++
	reply := slices.Concat([]byte{1, audienceResponses}, header[2:10], r.sender[:])
	reply = binary.BigEndian.AppendUint64(reply, r.counter)
	reply = binary.BigEndian.AppendUint64(reply, binary.BigEndian.Uint64(from)|1)
	return cipherOf(key, r.sender[:]).Seal(slices.Clone(reply), nonceOf(reply), r.answerRecords(records), reply)
}

func cipherOf(key, sender []byte) cipher.AEAD {
	// None of these can fail with a key of this size.
	derived, _ := hkdf.Key(sha256.New, key, sender, "understudy 1 seal", 32)
	block, _ := aes.NewCipher(derived)
	aead, _ := cipher.NewGCM(block)
	return aead
}

func nonceOf(header []byte) []byte { return append(make([]byte, 4), header[26:34]...) }

// answerRecords answers the first record that it can. The beacon keeps a proxy from
// taking the cluster for down.
func (r *Responder) answerRecords(records wire.Records) []byte {
	out := appendRecord(nil, kindBeacon, []byte{1, 1})
	for kind, body, ok := records.Next(); ok; kind, body, ok = records.Next() {
		in := wire.Read(body)
		switch kind {
		case kindOpen:
			return appendRecord(out, kindOpened, notice(in.Take(16), noTicket))
		case kindClose:
			return appendRecord(out, kindRefused, notice(in.Take(16), in.Ticket()))
		case kindSegment:
			return r.answerSegment(out, &in)
		default:
		}
	}
	return out
}

func (r *Responder) answerSegment(out []byte, in *wire.Reader) []byte {
	flags, stream, ticket := in.Byte(), in.Take(16), in.Ticket()
	// An upstream may have run the requests of any other stream, so those must end as unknown.
	if ticket != noTicket {
		return appendRecord(out, kindRefused, notice(stream, ticket))
	}
	acked := in.Seq()
	in.Seq()
	if flags&flagRound != 0 {
		in.Uvarint()
	}
	in.Uvarint()
	in.Bytes(wire.MaxName)
	serial := in.Uint32()
	if flags&flagReceipt != 0 {
		skipReceipt(in)
	}
	first, count := in.Seq(), 0
	if flags&flagFragment != 0 {
		count = 1
	}
	for ; flags&flagFragment == 0 && in.Len() > 2 && count < mostRejections; count++ {
		in.Take(int(binary.BigEndian.Uint16(in.Take(2))))
	}

	b := ticket.AppendTo(append([]byte{flagReceipt}, stream...))
	b = append(wire.AppendUvarint(b, acked), 0, 1, 0) // It has no events, epoch 1 and no name.
	b = binary.BigEndian.AppendUint32(b, uint32(r.counter))
	// The receipt says that we hold nothing, so each request comes again until it is rejected.
	b = append(wire.AppendUvarint(binary.BigEndian.AppendUint32(b, serial), acked+1), 0, 0)
	b = wire.AppendUvarint(b, first)
	for range count {
		b = append(append(binary.BigEndian.AppendUint16(b, uint16(1+len(Reason))), answerRejected), Reason...)
	}
	return appendRecord(out, kindSegment, b)
}

func skipReceipt(in *wire.Reader) {
	const mostSpans = 12
	in.Uint32()
	in.Uvarint()
	in.Uvarint()
	for range 4 * in.UpTo(mostSpans) {
		in.Uvarint()
	}
}

// notice returns a notice of epoch 1 whose other fields are zero.
func notice(stream []byte, ticket wire.Ticket) []byte {
	b := append(ticket.AppendTo(slices.Clone(stream)), 0, 0, 1)
	return append(b, make([]byte, 8+1+1)...)
}

func appendRecord(b []byte, kind byte, body []byte) []byte {
	return append(binary.BigEndian.AppendUint16(append(b, kind), uint16(len(body))), body...)
}
