package wire

import (
	"encoding/binary"
	"fmt"
)

// A Packet is the plaintext of one datagram.
type Packet struct {
	To      Address
	Records []byte
}

// An Outbox packs the records that a machine emits into packets. Records for
// one audience keep their order. Its buffers are reused after Reset.
type Outbox struct {
	size    int
	packets [Audiences][]Packet
	count   int
	open    *Packet // It is set between Begin and End.
	scratch []byte
}

// NewOutbox returns an outbox for datagrams of the given UDP payload size.
func NewOutbox(datagram int) *Outbox { return &Outbox{size: datagram - Overhead} }

// Resize changes the datagram size of an empty outbox.
func (o *Outbox) Resize(datagram int) { *o = *NewOutbox(datagram) }

// Room returns the longest record body that a packet holds.
func (o *Outbox) Room() int { return o.size - recordHeader }

// Begin starts a record, and returns an empty buffer of at least need bytes
// whose capacity is the room left in its packet. The caller appends within that
// capacity and passes the result to End.
func (o *Outbox) Begin(route Route, need int) []byte {
	if need > o.Room() {
		panic(fmt.Sprintf("wire: a record of %d bytes exceeds the packet's %d", need, o.Room()))
	}
	list := o.packets[route.Audience]
	n := len(list)
	if n == 0 || list[n-1].To != route.To || len(list[n-1].Records)+need > o.Room() {
		if n == cap(list) {
			list = append(list, Packet{})
		}
		n++
		list = list[:n]
		p := &list[n-1]
		if p.Records == nil {
			p.Records = make([]byte, o.size)
		}
		p.To, p.Records = route.To, p.Records[:0]
		o.packets[route.Audience] = list
		o.count++
	}
	o.open = &list[n-1]
	start := len(o.open.Records) + recordHeader
	return o.open.Records[start:start:o.size]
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

// Add copies in a whole record, no longer than Room.
func (o *Outbox) Add(route Route, kind Kind, body []byte) {
	o.End(kind, append(o.Begin(route, len(body)), body...))
}

// Swap exchanges the contents of two outboxes, so that one can be sealed while
// the machine goes on writing to the other.
func (o *Outbox) Swap(other *Outbox) { *o, *other = *other, *o }

// Len returns the number of packets.
func (o *Outbox) Len() int { return o.count }

// Packets returns the packets for one audience, valid until Reset.
func (o *Outbox) Packets(a Audience) []Packet { return o.packets[a] }

// Drop removes the packets for one audience.
func (o *Outbox) Drop(a Audience) {
	o.count -= len(o.packets[a])
	o.packets[a] = o.packets[a][:0]
}

// Reset empties the outbox.
func (o *Outbox) Reset() {
	for a := range o.packets {
		o.packets[a] = o.packets[a][:0]
	}
	o.count = 0
}
