package wire

import "encoding/binary"

// Version is the first byte of every datagram.
const Version = 2

const (
	// HeaderSize is the length of the clear header, but for a terminal's name.
	HeaderSize = 37
	// RoleOffset and ToOffset are where the header holds Role and To, for kernel
	// filters. The role is the upper half of its byte.
	RoleOffset, ToOffset = 1, 29
	// TagSize is the length of the seal's tag, which ends a datagram.
	TagSize = 16
	// Overhead is what a datagram carries besides its records and a terminal's name.
	Overhead = HeaderSize + TagSize

	counterBits = 56
)

// KeyID is the public fingerprint of a cluster key.
type KeyID uint32

// A Role says whose key seals a datagram, and so what it may carry.
type Role uint8

// These are the roles.
const (
	// Trusted datagrams are sealed with the data key or the control key.
	Trusted Role = iota
	// FromTerminal datagrams are sealed with the key of the terminal that the header names.
	FromTerminal
	// ToTerminal datagrams are sealed by a node, with the key of the terminal that they are for.
	ToTerminal

	Roles = iota
)

// A Salt is random for each run of a process, and makes its keys its own.
type Salt [12]byte

// A Header starts every datagram. It is readable by all, and authenticated.
type Header struct {
	Version uint8
	Role    Role
	Route
	Cluster uint32
	Key     KeyID // A terminal's key has the id of the data key that it is derived from.
	Salt    Salt
	Counter uint64 // It never repeats for one sender and key.

	// Opening a datagram sets these two. Nothing else may be taken for an identity.
	Sender   Sender
	Terminal Terminal // It is the sender, if the role is FromTerminal, and otherwise zero.
}

// AppendTo encodes h.
func (h *Header) AppendTo(b []byte) []byte {
	b = append(b, h.Version, byte(h.Role)<<4|byte(h.Audience))
	b = binary.BigEndian.AppendUint32(b, h.Cluster)
	b = binary.BigEndian.AppendUint32(b, uint32(h.Key))
	b = append(b, h.Salt[:len(h.Salt)-1]...)
	b = binary.BigEndian.AppendUint64(b, uint64(h.Salt[len(h.Salt)-1])<<counterBits|h.Counter)
	b = binary.BigEndian.AppendUint64(b, uint64(h.To))
	if h.Role == FromTerminal {
		b = h.Terminal.AppendTo(b)
	}
	return b
}

// Decode reads the fixed fields of a datagram's header. It returns the length of
// the whole header, or zero if the datagram is too short to be one.
func (h *Header) Decode(datagram []byte) (size int) {
	if len(datagram) < Overhead {
		return 0
	}
	h.Version, h.Role, h.Audience = datagram[0], Role(datagram[RoleOffset]>>4), Audience(datagram[RoleOffset]&0xf)
	h.Cluster = binary.BigEndian.Uint32(datagram[2:])
	h.Key = KeyID(binary.BigEndian.Uint32(datagram[6:]))
	h.Salt = Salt(datagram[10:22])
	h.Counter = binary.BigEndian.Uint64(datagram[21:]) & (1<<counterBits - 1)
	h.To = Address(binary.BigEndian.Uint64(datagram[ToOffset:]))
	if h.Role != FromTerminal {
		return HeaderSize
	}
	r := Read(datagram[HeaderSize : len(datagram)-TagSize])
	readTerminal(&r)
	size = len(datagram) - TagSize - r.Len()
	if !r.OK() || size > HeaderSize+MaxTerminal {
		return 0
	}
	return size
}
