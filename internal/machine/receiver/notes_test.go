package receiver

import (
	"strconv"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

func TestNotesExpire(t *testing.T) {
	m := journalled()
	for _, text := range []string{"monday", "tuesday"} {
		send(m, resume(t, m, "batch"), wire.Finish, []byte(text))
		m.Next(new(Delivery))
		m.now = m.now.Add(24 * time.Hour)
	}
	for _, want := range []struct{ hours, notes int }{{167, 2}, {169, 1}, {193, 0}} {
		m.now = mono.Time(0).Add(time.Duration(want.hours) * time.Hour)
		if got := m.notesOf(&Stream{}, "batch"); len(got) != want.notes || m.names.Len() > 0 {
			t.Fatalf("after %d hours there are %d names, and the notes %q", want.hours, m.names.Len(), got)
		}
	}
	if len(m.notes.byName) > 0 {
		t.Fatal("the name outlives its notes")
	}
}

func TestABusyTerminalPushesOutOnlyItsOwnNotes(t *testing.T) {
	m := journalled()
	n, left := &m.notes, m.wall().Unix()
	n.add(&note{nameKey: nameKey{name: "quiet"}, terminal: "quiet", left: left})
	n.add(&note{nameKey: nameKey{name: "oldest"}, terminal: "busy", left: left})
	for i := range maxNotes - 1 {
		n.add(&note{nameKey: nameKey{name: "other"}, terminal: "busy", left: left, text: []byte(strconv.Itoa(i))})
	}
	if n.count != maxNotes || len(n.byName) != 2 || len(n.byName["quiet"]) != 1 {
		t.Fatalf("there are %d notes for %d names, %d of them the quiet terminal's", n.count, len(n.byName), len(n.byName["quiet"]))
	}
	got := m.notesOf(&Stream{}, "other")
	if len(got) != notesPerClaim || string(got[notesPerClaim-1]) != strconv.Itoa(maxNotes-2) {
		t.Fatalf("a claim gets %d notes", len(got))
	}
}
