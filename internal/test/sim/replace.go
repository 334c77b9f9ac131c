package sim

import (
	"slices"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
)

// loseDisk has a node come back empty. Its place counts as a failed one until the
// operator has replaced it, so the quorum must be whole beforehand.
func (w *world) loseDisk() {
	if !w.plan.replacing || w.shortOfVoters() != "" {
		return
	}
	n := pick(w, w.quorum...)
	n.kill(true)
	n.disk, n.crashed, w.replacement = nil, false, n
	w.during(n.start)
	w.replace(n.status().Quorum.ID)
}

// replace is an operator who removes the old member and adds a new one, trying
// until the primary's roster shows it.
func (w *world) replace(old uint64) {
	n := w.replacement
	for _, primary := range w.quorum {
		if !primary.up || primary.paused || !primary.quorum.Primary() {
			continue
		}
		members := primary.status().Quorum.Members
		switch i := slices.IndexFunc(members, func(s report.RosterEntry) bool { return s.Name == n.name }); {
		case i < 0:
			_ = primary.quorum.AddMember(config.Node{Name: n.name, Address: n.node})
		case members[i].ID == old:
			_ = primary.quorum.RemoveMember(n.name)
		case members[i].Standing == report.Voter:
			w.mark("member replaced")
			w.replacement = nil
			return
		}
		primary.kick()
	}
	w.after(w.upTo(30*time.Millisecond), func() { w.replace(old) })
}

// mayCrash reports whether a node can crash now and leave a quorum that recovers
// unaided. Under ack = "memory", a lost disk and a crash are a failed majority.
func (w *world) mayCrash() bool { return w.replacement == nil || w.cfg.Quorum.Ack == config.AckDisk }
