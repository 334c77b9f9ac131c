// Package wire is the format of Understudy's datagrams: a clear header, and
// sealed records. docs/protocol.md specifies what a terminal needs, and format.go
// the rest.
//
// Decoders never panic and never allocate for a message; slices they return
// point into the datagram. They ignore bytes after the fields they know, so a
// later release may add fields at the end of a record.
package wire

import (
	"encoding/binary"
	"encoding/hex"
)

// Every party shares these limits.
const (
	MaxBody = 1 << 20  // MaxBody bounds a request, reply or event.
	MaxName = 64       // MaxName bounds the name of a terminal or member.
	MaxKey  = 255      // MaxKey bounds the caller's own key.
	MaxNote = 64       // MaxNote bounds what a finished name leaves behind.
	MaxHead = 64 << 10 // MaxHead bounds what comes before the content of an HTTP message.

	// MaxItem bounds a body together with its head, key, deadline and flags.
	MaxItem = MaxBody + MaxHead + 512

	// MinDatagram is the UDP payload that the smallest supported MTU carries.
	MinDatagram = 576 - IPOverhead
	// IPOverhead is the IPv4 and UDP headers.
	IPOverhead = 28
)

// Seq numbers the items that one direction of a stream carries, from 1.
type Seq uint64

// StreamID is the random name that a terminal gives a stream.
type StreamID [16]byte

func (id StreamID) String() string { return hex.EncodeToString(id[:]) }

// A Ticket is the upstream's proof that it knows a stream's whole history.
// None is ever issued twice.
type Ticket struct {
	Incarnation uint64 // It is random for each journal, or each run without one.
	Number      uint64 // It rises within an incarnation.
}

// An Epoch names one node's time as primary, and a higher one wins. Zero is none.
type Epoch uint64

// Next returns the epoch that the node with the given index takes after e.
// Two nodes never pick the same.
func (e Epoch) Next(node int) Epoch { return Epoch((e.Counter()+1)<<8 | uint64(node)&0xff) }

// Counter is the number that operators see.
func (e Epoch) Counter() uint64 { return uint64(e) >> 8 }

// Sender identifies one run of one process. It follows from its salt and its name.
type Sender [16]byte

// Address is how a datagram names the one process that should open it.
type Address uint64

// Everyone addresses all who hear a datagram.
const Everyone Address = 0

// Address returns the address of the process s.
func (s Sender) Address() Address { return Address(binary.BigEndian.Uint64(s[:]) | 1) }

// Audience is the logical destination of a datagram.
type Audience uint8

// A party sends to the audiences in this order.
const (
	Control   Audience = iota // Members and operators use it. It alone is under the control key.
	Requests                  // These go from terminals to the nodes.
	Forwards                  // These go from a node to the upstream.
	Responses                 // These go from the primary to terminals.
	Confirms                  // These go from the upstream to the nodes.

	Audiences = iota
)

func (a Audience) String() string {
	if a >= Audiences {
		return "unknown"
	}
	return [Audiences]string{"control", "request", "forward", "response", "confirm"}[a]
}

// A Route says where a record goes.
type Route struct {
	Audience Audience
	To       Address
}
