package wire

import (
	"encoding/binary"
	"net/netip"
)

// maxRoster leaves room for a later release to allow more nodes.
const maxRoster = 32

// A Roster is where the nodes of a quorum listen for terminals. It is a node's
// answer to a Seek, so that a terminal outlives the hosts in its file.
type Roster []netip.AddrPort

// AppendTo encodes r.
func (r Roster) AppendTo(b []byte) []byte {
	b = AppendUvarint(b, len(r))
	for _, a := range r {
		b = AppendAddrPort(b, a)
	}
	return b
}

// Decode reads a roster into new memory.
func (r *Roster) Decode(body []byte) bool {
	in := Read(body)
	*r = nil
	for range in.UpTo(maxRoster) {
		*r = append(*r, in.AddrPort())
	}
	return in.OK()
}

// AppendAddrPort appends an IPv4 address and a port.
func AppendAddrPort(b []byte, a netip.AddrPort) []byte {
	ip := a.Addr().As4()
	return binary.BigEndian.AppendUint16(append(b, ip[:]...), a.Port())
}

// AddrPort reads what AppendAddrPort wrote.
func (r *Reader) AddrPort() netip.AddrPort {
	var b [6]byte
	r.Fill(b[:])
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(b[:])), binary.BigEndian.Uint16(b[4:]))
}
