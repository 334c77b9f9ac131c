package probe

import (
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/member"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// patience is how long a node waits for other members' settings before it goes by its own.
const patience = time.Second

// A journalCheck decides whether one run of the upstream has the journal that the
// members remember.
//
// They remember each journal under a setting of its own, which is written before
// the upstream may rely on that journal. No write replaces another, so a node that
// is behind cannot make the others forget. Only an operator deletes one.
type journalCheck struct {
	node *member.Member

	identified bool // The upstream has said which journal it has.
	id         wire.JournalID
	name       string // It is the id as text.
	verdict    wire.Verdict
	logged     wire.Verdict  // This refusal has been reported.
	waited     time.Duration // It counts the beats without a verdict.
	writeAt    time.Duration // The setting is not written again until we have waited so long.
	restoreCheck
}

func newJournalCheck(node *member.Member, known extents) journalCheck {
	return journalCheck{node: node, restoreCheck: restoreCheck{extents: known}}
}

// onReply takes a reply of the upstream's present run.
func (c *journalCheck) onReply(run wire.Sender, r *wire.ProbeReply) {
	if !r.Identified {
		return
	}
	if !c.identified {
		c.identified, c.id, c.name = true, r.Journal, r.Journal.String()
		c.checkStart(run, r)
	}
	c.followExtent(run, r)
}

func (c *journalCheck) beat() {
	if c.identified && c.verdict == wire.JournalUnchecked || c.short {
		c.waited += c.node.Config.Failover.Beat
	}
}

// judge brings the verdict up to date. Only a primary writes a new journal down.
func (c *journalCheck) judge(primary bool) {
	switch was := c.verdict; {
	case !c.identified:
	case c.restored():
		c.refuse(wire.JournalRestored)
	case c.remembersAnother():
		c.refuse(wire.JournalReplaced)
	case was == wire.JournalAccepted:
	case !c.node.HasAllSettings(patience) && c.waited < patience:
		c.verdict = wire.JournalUnchecked
	case c.id == 0 || c.recorded():
		c.verdict, c.logged = wire.JournalAccepted, wire.JournalAccepted
	default:
		c.verdict = wire.JournalUnchecked
		if primary {
			c.record(c.name, "in use")
		}
	}
}

func (c *journalCheck) refuse(verdict wire.Verdict) {
	c.verdict = verdict
	if c.logged != verdict && !c.unsure() {
		c.logged = verdict
		c.node.Events.Push(report.Event{Kind: report.KindLostState, Member: c.node.Name, Reason: c.describe().Cause()})
	}
}

func (c *journalCheck) record(journal, state string) {
	if c.waited >= c.writeAt && c.node.HearsMajority() {
		c.writeAt = c.waited + settings.DefaultLifetime
		c.node.Record(settings.JournalKey(journal), state)
	}
}

func (c *journalCheck) remembersAnother() bool {
	for name := range c.node.Settings.Snapshot().Journals() {
		if name != c.name {
			return true
		}
	}
	return false
}

// recorded reports whether the journal's setting is on this node's disk.
func (c *journalCheck) recorded() bool {
	_, live := c.node.Settings.Get(settings.JournalKey(c.name))
	return live
}

// Describe adds the upstream's state to a node's status, and its journal if it has named one.
func (p *Prober) Describe(n *report.Node) {
	p.describeFault(n)
	if !p.up || !p.journal.identified {
		return
	}
	n.Journal = p.journal.describe()
	if n.Journal.State == report.JournalReplaced {
		n.LostState = append(n.LostState, n.Journal.Cause())
	}
}

func (c *journalCheck) describe() *report.Journal {
	j := &report.Journal{ID: c.name, State: report.JournalUnchecked, Lost: slices.Sorted(c.node.Settings.Snapshot().Journals())}
	j.Lost = slices.DeleteFunc(j.Lost, func(name string) bool { return name == c.name })
	if c.unsure() {
		return j
	}
	if c.short {
		j.Lost = append(j.Lost, c.lostEnd())
	}
	switch {
	case c.verdict == wire.JournalAccepted:
		j.State = report.JournalAccepted
	case c.verdict == wire.JournalReplaced, c.verdict == wire.JournalRestored:
		j.State = report.JournalReplaced
	case c.waited > 2*patience:
		j.State = report.JournalUnrecorded
	}
	return j
}
