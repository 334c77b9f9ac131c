package probe

import (
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A journal that is put back from a backup keeps its id, but has fewer entries than the
// nodes have heard of. A node that notices writes the missing end down as a journal of its
// own. From then on that is a lost journal like any other, until an operator accepts it.

// An extent is the most entries that a run of the upstream has said were durable.
type extent struct {
	entries uint64
	run     wire.Sender
}

// extents outlive a run of the upstream. They are not stored, since they change all the time.
type extents map[wire.JournalID]extent

// restoreCheck decides whether one run's journal has lost its end.
type restoreCheck struct {
	extents extents

	short bool // The run began with too few entries, and no setting says so yet.
	// A late reply from an earlier run is short too, so the run must also answer a later challenge.
	noticedAt wire.Challenge
	live      bool
}

// unsure reports whether only the run itself may be told, which a dead one does not hear.
func (c *restoreCheck) unsure() bool { return c.short && !c.live }

func (c *journalCheck) lostEnd() string { return c.name + report.LostEndSuffix }

// checkStart takes the first reply in which a run names its journal.
func (c *journalCheck) checkStart(run wire.Sender, r *wire.ProbeReply) {
	known := c.extents[c.id]
	c.short = known.run != run && r.Opened < known.entries
	c.noticedAt = c.node.Challenge()
}

func (c *journalCheck) followExtent(run wire.Sender, r *wire.ProbeReply) {
	if _, ours := c.node.Age(r.Echo); ours && int64(r.Echo-c.noticedAt) > 0 {
		c.live = true
	}
	if !c.short && r.Entries > c.extents[c.id].entries {
		c.extents[c.id] = extent{r.Entries, run}
	}
}

// restored reports whether the journal lacks its end, and sees to it that a setting says so.
func (c *journalCheck) restored() bool {
	for name := range c.node.Settings.Snapshot().Journals() {
		if name == c.lostEnd() {
			c.short = false
			delete(c.extents, c.id)
			return true
		}
	}
	if c.short && c.live {
		c.record(c.lostEnd(), "lost")
	}
	return c.short
}
