package quorum

import (
	"math"
	"net/netip"

	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/snapfile"
	"github.com/understudy-ha/understudy/internal/wire"
)

// heartbeat is what a node tells the others each beat.
type heartbeat struct {
	id, incarnation, term uint64
	primary               bool
	ready                 bool        // It would lead.
	upstream              bool        // The upstream answers it.
	reason                wire.Reason // Why it is primary, or why it transfers the role.
	transferring          bool
	sought                bool   // A terminal has reached it lately.
	objects               bool   // It holds up the founding of a quorum.
	applied               uint64 // It has acted on the log up to this entry.
	lags                  bool   // It does not keep up with the primary.
	mentioned             roster // It holds one member, or none.

	address     netip.AddrPort // This is the sender's own, according to its file.
	syncBeats   int            // Its disk takes so long over a sync.
	votes       bool           // It is a voter, and is not recovering.
	last        entryID
	predecessor uint64 // Its quorum was recovered from the one with this incarnation.

	watchPort uint16 // Its kernel will report its death on this port.
	deadTerm  uint64 // The leader of this term has just died, or it is zero.

	replica replicaBeat
}

// replicaBeat is the part of a heartbeat that is zero without a replica.
type replicaBeat struct {
	time          int64 // This is the log's time as the node reckons it, in Unix nanoseconds.
	clock         wire.ClockID
	image         snapfile.Info
	needsImage    uint64          // It asks for an image that reaches this entry, unless that is zero.
	digest        receiver.Digest // It had this after the entry that it has applied.
	agreedThrough uint64
	finishing     bool // It has yet to tell of a connector's calls from an earlier term.
}

func (h *replicaBeat) appendTo(b []byte) []byte {
	for _, n := range [...]uint64{uint64(h.time), uint64(h.clock), h.image.Index, uint64(h.image.Size), h.needsImage, uint64(h.digest), h.agreedThrough} {
		b = wire.AppendUvarint(b, n)
	}
	return wire.AppendBool(b, h.finishing)
}

func readReplicaBeat(r *wire.Reader) replicaBeat {
	return replicaBeat{int64(r.Uvarint()), wire.ClockID(r.Uvarint()), snapfile.Info{Index: r.Uvarint(), Size: int64(r.UpTo(math.MaxInt))}, r.Uvarint(),
		receiver.Digest(r.Uvarint()), r.Uvarint(), r.Bool()}
}

// AppendTo encodes h.
func (h *heartbeat) AppendTo(b []byte) []byte {
	b = wire.AppendUvarint(wire.AppendUvarint(wire.AppendUvarint(b, h.id), h.incarnation), h.term)
	b = wire.AppendBool(wire.AppendBool(wire.AppendBool(b, h.primary), h.ready), h.upstream)
	b = wire.AppendBool(wire.AppendBool(append(b, byte(h.reason)), h.transferring), h.sought)
	b = wire.AppendBool(wire.AppendUvarint(b, h.applied), h.lags)
	b = h.mentioned.appendTo(wire.AppendBool(b, h.objects))
	b = wire.AppendBool(wire.AppendUvarint(wire.AppendAddrPort(b, h.address), h.syncBeats), h.votes)
	b = wire.AppendUvarint(wire.AppendUvarint(wire.AppendUvarint(b, h.last.term), h.last.index), h.predecessor)
	return h.replica.appendTo(wire.AppendUvarint(wire.AppendUvarint(b, h.watchPort), h.deadTerm))
}

func (h *heartbeat) decode(body []byte) bool {
	r := wire.Read(body)
	*h = heartbeat{id: r.Uvarint(), incarnation: r.Uvarint(), term: r.Uvarint(),
		primary: r.Bool(), ready: r.Bool(), upstream: r.Bool(), reason: wire.Reason(r.Byte()), transferring: r.Bool(),
		sought: r.Bool(), applied: r.Uvarint(), lags: r.Bool(), objects: r.Bool(), mentioned: readRoster(&r),
		address: r.AddrPort(), syncBeats: r.UpTo(math.MaxInt32), votes: r.Bool(), last: entryID{r.Uvarint(), r.Uvarint()}, predecessor: r.Uvarint(),
		watchPort: uint16(r.UpTo(math.MaxUint16)), deadTerm: r.Uvarint(), replica: readReplicaBeat(&r)}
	return r.OK()
}
