package seal

import (
	"encoding/binary"

	"github.com/understudy-ha/understudy/internal/wire"
)

// A Notary makes the vouchers of one data key. It keeps the last, which is the one
// that is asked for again.
type Notary struct {
	key  Key
	last wire.Voucher
}

// NewNotary returns the notary for the data key that a process sends with.
func NewNotary(keys Keys) *Notary { return &Notary{key: keys.Data.Send} }

// Vouch returns the voucher for a quorum, whose id is not zero.
func (n *Notary) Vouch(quorum uint64) wire.Voucher {
	if n.last.Quorum != quorum {
		info := binary.BigEndian.AppendUint64([]byte("understudy 2 voucher"), quorum)
		n.last = wire.Voucher{Quorum: quorum, Proof: wire.Proof(n.key.derive(nil, string(info)))}
	}
	return n.last
}
