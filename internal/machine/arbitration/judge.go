package arbitration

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

// evidenceLife outlasts the slowest that a terminal repeats itself.
const evidenceLife = 400 * time.Millisecond

// A judge looks for evidence that a primary is alive but cannot work. Evidence is
// always a comparison: the backup hears what the primary does not. What
// neither hears is no fault of the primary's.
type judge struct {
	epoch  wire.Epoch
	backup wire.Sender
	// For each sense, a lead counts the beats in which one node has heard it since
	// the other last did.
	backupLead, primaryLead   [wire.Senses]lead
	primaryHeard, backupHeard [wire.Senses]uint64

	holdDown  time.Duration
	holdUntil mono.Time
}

// compare is called for the primary's heartbeats, so that its silence, which
// has its own rule, is never mistaken for deafness.
func (j *judge) compare(now mono.Time, primary, backup *node, backupLive bool) {
	same := backupLive && j.epoch == primary.heartbeat.Epoch && j.backup == backup.from
	for sense := range wire.Senses {
		byPrimary := primary.heartbeat.Heard[sense] != j.primaryHeard[sense]
		byBackup := backup.heartbeat.Heard[sense] != j.backupHeard[sense]
		j.backupLead[sense].update(now, byBackup, byPrimary || !same)
		j.primaryLead[sense].update(now, byPrimary, byBackup || !same)
	}
	j.epoch, j.backup = primary.heartbeat.Epoch, backup.from
	j.primaryHeard, j.backupHeard = primary.heartbeat.Heard, backup.heartbeat.Heard
}

type lead struct {
	beats int
	until mono.Time
}

func (l *lead) update(now mono.Time, gains, reset bool) {
	switch {
	case reset, now > l.until && !gains:
		l.beats = 0
	case gains:
		l.beats++
		l.until = now.Add(evidenceLife)
	}
}

// verdict returns why the primary should be replaced, if it should.
func (j *judge) verdict(now mono.Time, primary *node, enough int) (reason wire.Reason) {
	if j.epoch != primary.heartbeat.Epoch || now < j.holdUntil {
		return wire.ReasonNone
	}
	for sense := range wire.Senses {
		if j.primaryLead[sense].beats >= enough/2 {
			return wire.ReasonNone // The backup has a fault too.
		}
		if j.backupLead[sense].beats >= enough && reason == wire.ReasonNone {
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
