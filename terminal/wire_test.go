package terminal

import (
	"testing"

	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// The constants are spelled out for go doc, and converted from the wire's without a table.
func TestConstantsAreTheWires(t *testing.T) {
	for i, pair := range [][2]int{
		{MaxBody, wire.MaxBody}, {MaxKey, wire.MaxKey}, {MaxHead, wire.MaxHead}, {MaxNote, wire.MaxNote}, {MaxWindow, queues.MaxWindow},
		{int(Replied), int(wire.Replied)}, {int(Rejected), int(wire.Rejected)}, {int(Unknown), int(wire.Unknown)}, {int(Event), int(wire.Event)},
		{int(CauseUnstated), int(wire.CauseUnstated)}, {int(CauseHandler), int(wire.CauseHandler)},
		{int(CauseProcessor), int(wire.CauseProcessor)}, {int(CauseHalt), int(wire.CauseHalt)}, {int(CauseBlock), int(wire.CauseBlock)},
		{int(CauseDeadline), int(wire.CauseDeadline)}, {int(CauseKeyReused), int(wire.CauseKeyReused)}, {int(CauseBusy), int(wire.CauseBusy)},
		{int(CauseJournalReplaced), int(wire.CauseJournalReplaced)}, {int(CauseUnsupported), int(wire.CauseUnsupported)},
		{int(CauseFenced), int(wire.CauseFenced)}, {int(CauseEarlierRejected), int(wire.CauseEarlierRejected)},
		{len(causeNames) - 1, int(CauseEarlierRejected)},
	} {
		if pair[0] != pair[1] {
			t.Errorf("constant %d is %d here, and %d on the wire", i, pair[0], pair[1])
		}
	}
}
