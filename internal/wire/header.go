package wire

import "encoding/binary"

// Version is the first byte of every datagram.
const Version = 1

const (
	// HeaderSize is the length of the clear header.
	HeaderSize = 42
	// ToOffset is where the header holds To, for kernel filters.
	ToOffset = 34
	// TagSize is the length of the seal's tag, which ends a datagram.
	TagSize = 16
	// Overhead is what a datagram carries besides its records.
	Overhead = HeaderSize + TagSize
)

// KeyID is the public fingerprint of a cluster key.
type KeyID uint32

// A Header starts every datagram. It is readable by all, and authenticated.
type Header struct {
	Version uint8
	Route
	Cluster uint32
	Key     KeyID
	Sender  Sender
	Counter uint64 // It never repeats for one sender and key.
}

// AppendTo encodes h.
func (h *Header) AppendTo(b []byte) []byte {
	b = append(b, h.Version, byte(h.Audience))
	b = binary.BigEndian.AppendUint32(b, h.Cluster)
	b = binary.BigEndian.AppendUint32(b, uint32(h.Key))
	b = append(b, h.Sender[:]...)
	b = binary.BigEndian.AppendUint64(b, h.Counter)
	return binary.BigEndian.AppendUint64(b, uint64(h.To))
}

// Decode reads the header of a datagram, and reports whether the datagram is
// long enough to be one.
func (h *Header) Decode(datagram []byte) bool {
	if len(datagram) < Overhead {
		return false
	}
	h.Version, h.Audience = datagram[0], Audience(datagram[1])
	h.Cluster = binary.BigEndian.Uint32(datagram[2:])
	h.Key = KeyID(binary.BigEndian.Uint32(datagram[6:]))
	h.Sender = Sender(datagram[10:26])
	h.Counter = binary.BigEndian.Uint64(datagram[26:])
	h.To = Address(binary.BigEndian.Uint64(datagram[ToOffset:]))
	return true
}
