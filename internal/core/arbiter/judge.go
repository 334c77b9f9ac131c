package arbiter

import (
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// The wait between swaps on evidence doubles from one bound to the other, and
// starts again after a calm of twice the longest.
const (
	firstHoldDown = time.Second
	lastHoldDown  = time.Minute
)

// A judge looks for evidence that a primary beats but cannot work. Evidence is
// always comparative: that the backup hears what the primary does not. What
// neither hears is no fault of the primary's.
type judge struct {
	epoch  wire.Epoch
	backup wire.Sender
	// For each sense, by how many beats of hearing it one node has outdone the
	// other since that last heard it.
	backupLead, primaryLead   [wire.Senses]int
	primaryHeard, backupHeard [wire.Senses]uint64

	holdDown  time.Duration
	holdUntil mono.Time
}

// compare is called for the primary's heartbeats, so that its silence, which
// has its own rule, is never mistaken for deafness.
func (j *judge) compare(primary, backup *node, backupLive bool) {
	same := backupLive && j.epoch == primary.beat.Epoch && j.backup == backup.from
	for sense := range wire.Senses {
		byPrimary := primary.beat.Heard[sense] != j.primaryHeard[sense]
		byBackup := backup.beat.Heard[sense] != j.backupHeard[sense]
		j.backupLead[sense] = lead(j.backupLead[sense], byBackup, byPrimary || !same)
		j.primaryLead[sense] = lead(j.primaryLead[sense], byPrimary, byBackup || !same)
	}
	j.epoch, j.backup = primary.beat.Epoch, backup.from
	j.primaryHeard, j.backupHeard = primary.beat.Heard, backup.beat.Heard
}

func lead(so int, gains, reset bool) int {
	switch {
	case reset:
		return 0
	case gains:
		return so + 1
	}
	return so
}

// verdict returns why the primary should be replaced, if it should.
func (j *judge) verdict(now mono.Time, primary *node, enough int) (reason wire.Reason) {
	if j.epoch != primary.beat.Epoch || now < j.holdUntil {
		return wire.ReasonNone
	}
	for sense := range wire.Senses {
		if j.primaryLead[sense] >= enough/2 {
			return wire.ReasonNone // The backup has a fault too.
		}
		if j.backupLead[sense] >= enough && reason == wire.ReasonNone {
			reason = wire.ReasonUpstream + wire.Reason(sense)
		}
	}
	return reason
}

// onSwap starts the hold-down if the swap was on evidence, whichever arbiter made it.
func (j *judge) onSwap(now mono.Time, reason wire.Reason) {
	if reason < wire.ReasonUpstream || reason >= wire.ReasonUpstream+wire.Senses {
		return
	}
	if now.Sub(j.holdUntil) > 2*lastHoldDown {
		j.holdDown = 0
	}
	j.holdDown = min(max(2*j.holdDown, firstHoldDown), lastHoldDown)
	j.holdUntil = now.Add(j.holdDown)
}
