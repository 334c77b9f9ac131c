package sim

import (
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// loseJournal has the upstream start on an empty disk. Until an operator accepts that,
// the ledger still holds every name and every key to "once".
func (u *upstreamParty) loseJournal() {
	u.disk = nil
	u.forgetAll()
	for _, t := range u.w.terminals {
		if t.resumer != nil {
			t.resumer.forgotten = t.resumer.hasSent
		}
	}
}

// settleJournal runs once the storm is mended. If the journal was replaced, an operator
// accepts that, and the files whose names were lost start again.
func (w *world) settleJournal() {
	if !w.plan.journal {
		return
	}
	u := w.upstream
	w.await(patience, w.journalUnchecked)
	if u.machine.Verdict() == wire.JournalAccepted {
		if slices.ContainsFunc(w.terminals, func(t *terminalParty) bool { return t.resumer != nil && t.resumer.forgotten }) {
			w.fail("a name was lost with its journal, and the nodes have not noticed")
		}
		return
	}
	w.pass(w.upTo(100 * time.Millisecond))
	w.mark("lost journal accepted")
	u.lossAccepted = true
	for _, t := range w.terminals {
		if t.resumer != nil && t.resumer.forgotten {
			t.resumer.startAgain()
		}
	}
	w.await(patience, func() string {
		if w.journalUnchecked() == "" && u.machine.Verdict() == wire.JournalAccepted {
			return ""
		}
		w.forgetLostJournals()
		return "the upstream's new journal is not accepted"
	})
}

// journalUnchecked waits for a verdict that no member's settings could still change.
func (w *world) journalUnchecked() string {
	for _, n := range w.nodes {
		if !n.up || !n.machine.Primary() || !n.member.HasAllSettings(0) {
			continue
		}
		j, verdict := n.status().Journal, w.upstream.machine.Verdict()
		if j != nil && slices.Contains(j.Lost, j.ID+report.LostEndSuffix) && w.Marks["bit rot"] == 0 {
			w.fail("%s takes a whole journal for one from a backup", n.name)
		}
		if j != nil && verdict != wire.JournalUnchecked && (len(j.Lost) > 0) == (verdict == wire.JournalReplaced) {
			return ""
		}
	}
	return "the upstream has no verdict on its journal"
}

func (w *world) forgetLostJournals() {
	for _, n := range w.nodes {
		if !n.up || !n.machine.Primary() || n.status().Journal == nil {
			continue
		}
		for _, id := range n.status().Journal.Lost {
			_, _ = n.member.Settings.Delete(n.now(), n.wall(), settings.JournalKey(id), &n.member.Stored) // It is tried again.
			n.kick()
		}
	}
}
