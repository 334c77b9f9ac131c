package probe

import (
	"time"

	"github.com/understudy-ha/understudy/internal/report"
)

// CheckEvery is how often an upstream or a connector checks what lies behind it.
const CheckEvery = time.Second

// settleTime is longer than two nodes' checks can differ in noticing one change.
const settleTime = CheckEvery * 3 / 2

// A fault is what the upstream or the connector says is wrong behind it.
type fault struct {
	text      string
	unsettled time.Duration // It began or ended so recently that the other node may not know yet.
}

func (f *fault) set(text string) {
	if (text == "") != (f.text == "") {
		f.unsettled = settleTime
	}
	f.text = text
}

func (f *fault) beat(length time.Duration) { f.unsettled = max(f.unsettled-length, 0) }

// Works reports whether the upstream answers, and reports no fault.
func (p *Prober) Works() bool { return p.up && p.fault.text == "" }

// Lateness returns how much later than another node this one may learn that the upstream works.
func (p *Prober) Lateness() time.Duration {
	if p.up {
		return settleTime // It goes by a check, and not by probes.
	}
	return 0
}

// Counts reports whether a reply is evidence that this node could serve. A fresh change
// is read in the primary's favour, so that a server which dies or returns for both
// nodes swaps no roles, whichever of them notices first.
func (p *Prober) Counts(primary bool) bool {
	if p.fault.unsettled > 0 {
		return primary
	}
	return p.fault.text == ""
}

func (p *Prober) describeFault(n *report.Node) {
	n.Upstream = p.Works()
	if p.up {
		n.UpstreamFault = p.fault.text
	}
}
