package wire

import "encoding/binary"

// KindVoucher carries a Voucher from a quorum's node to a terminal.
const KindVoucher Kind = 18

// A Proof can be made only with the data key.
type Proof [16]byte

// A Voucher shows that a quorum has existed. A terminal repeats it in each Discover,
// for nodes that have lost their state. Its bare word would let it keep a new
// quorum from being founded.
type Voucher struct {
	Quorum uint64
	Proof  Proof
}

// AppendTo encodes v.
func (v *Voucher) AppendTo(b []byte) []byte {
	return append(binary.BigEndian.AppendUint64(b, v.Quorum), v.Proof[:]...)
}

// Decode reads a voucher.
func (v *Voucher) Decode(body []byte) bool {
	r := Read(body)
	v.Quorum = r.Uint64()
	r.Fill(v.Proof[:])
	return r.OK()
}
