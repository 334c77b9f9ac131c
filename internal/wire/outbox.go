package wire

import (
	"encoding/binary"
	"fmt"
	"net/netip"
)

// A Packet is the plaintext of one datagram.
type Packet struct {
	To      Address
	Records []byte
	Size    int // Its records may grow, or be padded, to this length.
	Delivery
}

// A Delivery says how a node's packet reaches a terminal. With the zero value it is
// sealed under the sender's own key, and goes where its audience does.
type Delivery struct {
	Role     Role // With ToTerminal, it is sealed under the key that the next two name.
	Terminal Terminal
	Key      KeyID

	Direct netip.AddrPort // If this is valid, it is sent there.
	Trial  bool           // Nobody may be there, so it must not wait in a socket that others need.
}

// An Outbox packs the records that a machine emits into packets. Records for
// one audience keep their order. Its buffers are reused after Reset.
type Outbox struct {
	size    int
	packets [Audiences][]Packet
	count   int
	open    *Packet // It is set between Begin and End.
	scratch []byte
	limits
}

// NewOutbox returns an outbox for datagrams of the given UDP payload size.
func NewOutbox(datagram int) *Outbox { return &Outbox{size: datagram - Overhead} }

// Resize changes the datagram size of an empty outbox.
func (o *Outbox) Resize(datagram int) { *o = Outbox{size: datagram - Overhead, limits: o.limits} }

// Room returns the longest record body that a packet holds.
func (o *Outbox) Room() int { return o.size - recordHeader }

// Begin starts a record, and returns an empty buffer of at least need bytes
// whose capacity is the room left in its packet. The caller appends within that
// capacity and passes the result to End.
func (o *Outbox) Begin(route Route, need int) []byte { return o.begin(route, need, o.sizeFor(route)) }

// begin keeps the packet within size, unless the record alone is larger.
func (o *Outbox) begin(route Route, need, size int) []byte {
	if need > o.Room() {
		panic(fmt.Sprintf("wire: a record of %d bytes exceeds the packet's %d", need, o.Room()))
	}
	list := o.packets[route.Audience]
	if n := len(list); n > 0 && list[n-1].To == route.To && len(list[n-1].Records)+recordHeader+need <= min(size, list[n-1].Size) {
		o.open = &list[n-1]
	} else {
		o.open = o.newPacket(route, max(size, recordHeader+need))
	}
	start := len(o.open.Records) + recordHeader
	return o.open.Records[start:start:o.open.Size]
}

// newPacket adds an empty packet, with the buffer of an earlier one if it can.
func (o *Outbox) newPacket(route Route, size int) *Packet {
	list := o.packets[route.Audience]
	n := len(list)
	if n == cap(list) {
		list = append(list, Packet{})
	}
	list = list[:n+1]
	p := &list[n]
	if p.Records == nil {
		p.Records = make([]byte, o.size)
	}
	*p = Packet{To: route.To, Records: p.Records[:0], Size: size}
	o.packets[route.Audience] = list
	o.count++
	return p
}

// AddPacket copies in whole records, as a packet of their own.
func (o *Outbox) AddPacket(route Route, d Delivery, records []byte) {
	p := o.newPacket(route, max(o.sizeFor(route), len(records)))
	p.Delivery, p.Records = d, append(p.Records, records...)
}

// End completes the record that Begin started.
func (o *Outbox) End(kind Kind, body []byte) {
	b := append(o.open.Records, byte(kind))
	b = binary.BigEndian.AppendUint16(b, uint16(len(body)))
	o.open.Records = b[:len(b)+len(body)]
}

// Scratch returns an empty buffer in which to encode a record for Add.
func (o *Outbox) Scratch() []byte {
	if o.scratch == nil {
		o.scratch = make([]byte, 0, o.size)
	}
	return o.scratch
}

// Add copies in a whole record, no longer than Room. Control records go in datagrams
// that pass every path, so that heartbeats and commands need no path to be gauged.
func (o *Outbox) Add(route Route, kind Kind, body []byte) {
	size := o.sizeFor(route)
	if route.Audience == Control {
		size = min(size, recordHeader+MaxRecord)
	}
	o.End(kind, append(o.begin(route, len(body), size), body...))
}

// Swap exchanges the contents of two outboxes, so that one can be sealed while
// the machine goes on writing to the other. Each keeps its limits.
func (o *Outbox) Swap(other *Outbox) {
	*o, *other = *other, *o
	o.limits, other.limits = other.limits, o.limits
}

// Len returns the number of packets.
func (o *Outbox) Len() int { return o.count }

// Packets returns the packets for one audience, valid until Reset.
func (o *Outbox) Packets(a Audience) []Packet { return o.packets[a] }

// Drop removes the packets for one audience.
func (o *Outbox) Drop(a Audience) {
	o.count -= len(o.packets[a])
	o.packets[a] = o.packets[a][:0]
}

// DropFor removes the packets for one route.
func (o *Outbox) DropFor(route Route) {
	list, kept := o.packets[route.Audience], 0
	for i := range list {
		if list[i].To != route.To {
			list[kept], list[i] = list[i], list[kept] // Each buffer stays with one packet.
			kept++
		}
	}
	o.count -= len(list) - kept
	o.packets[route.Audience] = list[:kept]
}

// Reset empties the outbox.
func (o *Outbox) Reset() {
	for a := range o.packets {
		o.packets[a] = o.packets[a][:0]
	}
	o.count = 0
}
