package wire

import "math"

// These kinds find the largest datagram that passes between a node and a peer. Each
// is alone in its datagram, and is filled out to the size that is being tried.
const (
	KindGauge     Kind = 26
	KindGaugeEcho Kind = 27 // It repeats the gauge.
)

// MinMTU is the size of the IP packet that every path must carry.
const MinMTU = MinDatagram + IPOverhead

// A Gauge tries one size on the way to a peer and back.
type Gauge struct {
	Round uint64
	MTU   int // It is sent in an IP packet of this size.
	Limit int // The peer should send no larger packets than this.
}

// AppendTo encodes g.
func (g *Gauge) AppendTo(b []byte) []byte {
	return AppendUvarint(AppendUvarint(AppendUvarint(b, g.Round), g.MTU), g.Limit)
}

// Decode reads a gauge or its echo.
func (g *Gauge) Decode(body []byte) bool {
	r := Read(body)
	*g = Gauge{Round: r.Uvarint(), MTU: r.UpTo(math.MaxUint16), Limit: r.UpTo(math.MaxUint16)}
	return r.OK() && min(g.MTU, g.Limit) >= MinMTU
}

// IsGauge reports whether the records are a gauge or its echo.
func (r Records) IsGauge() bool {
	return len(r) > 0 && (Kind(r[0]) == KindGauge || Kind(r[0]) == KindGaugeEcho)
}
