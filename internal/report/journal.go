package report

import (
	"fmt"
	"slices"
	"strings"
)

// JournalState says how the upstream's journal stands with the members.
type JournalState string

// These are the states. In all but JournalAccepted, named streams and requests with
// an idempotency key do not run.
const (
	JournalAccepted   JournalState = "accepted"   // It is the one that they remember, or there has never been one.
	JournalUnchecked  JournalState = "unchecked"  // It has only just been met.
	JournalUnrecorded JournalState = "unrecorded" // It is new, and no majority has stored its id.
	JournalReplaced   JournalState = "replaced"   // They remember another.
)

// Journal is the upstream's journal as a node sees it.
type Journal struct {
	ID    string       `json:"id"` // It is "none" if the upstream has no journal.
	State JournalState `json:"state"`
	Lost  []string     `json:"lost,omitempty"` // The members remember these ids instead.
}

// LostEndSuffix follows a journal's id to name the entries that a backup of it lacks.
const LostEndSuffix = "-end"

// Cause says what is wrong with a journal that was replaced.
func (j *Journal) Cause() string {
	if slices.Contains(j.Lost, j.ID+LostEndSuffix) {
		return fmt.Sprintf("the upstream's journal (%s) is older than it was, as if restored from a backup, so named streams and idempotency keys are refused", j.ID)
	}
	return fmt.Sprintf("the upstream has lost its journal (it had %s, and has %s), so named streams and idempotency keys are refused",
		strings.Join(j.Lost, " and "), j.ID)
}
