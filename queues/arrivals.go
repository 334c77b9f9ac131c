package queues

import (
	"slices"

	"github.com/understudy-ha/understudy/internal/wire"
)

// arrivals is what a path knows of its peer's frames.
//
// Frames keep their order on a LAN, so one that is overtaken counts as lost, even if
// it comes after all. Its data is still stored, but its receipts are out of date.
type arrivals struct {
	peer wire.PathID // It is zero until a frame has come.
	ack  wire.Ack
	late bool // The frame that is being read was overtaken, or has come before.
}

// noteArrival takes a frame, and reports whether it shows a new gap.
func (a *arrivals) noteArrival(f *wire.Frame) (gap bool) {
	if f.Path != a.peer {
		a.peer, a.ack = f.Path, wire.Ack{Seen: f.Oldest - 1, Gaps: a.ack.Gaps[:0]}
	}
	a.late = !f.Serial.After(a.ack.Seen)
	if a.late {
		return false
	}
	for len(a.ack.Gaps) > 0 && f.Oldest.After(a.ack.Gaps[0].Last) {
		a.ack.Gaps = slices.Delete(a.ack.Gaps, 0, 1)
	}
	missing := wire.Gap{First: a.ack.Seen + 1, Last: f.Serial - 1}
	a.ack.Seen = f.Serial
	if missing.First == f.Serial || f.Oldest == f.Serial {
		return false
	}
	if len(a.ack.Gaps) == wire.MaxGaps {
		a.joinClosestGaps()
	}
	a.ack.Gaps = append(a.ack.Gaps, missing)
	return true
}

// joinClosestGaps makes room in the ack. The frames between the two will be sent again for nothing.
func (a *arrivals) joinClosestGaps() {
	gaps, best := a.ack.Gaps, 1
	for i := 2; i < len(gaps); i++ {
		if gaps[i].First-gaps[i-1].Last < gaps[best].First-gaps[best-1].Last {
			best = i
		}
	}
	gaps[best-1].Last = gaps[best].Last
	a.ack.Gaps = slices.Delete(gaps, best, best+1)
}
