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
		if got := m.notesOf("batch"); len(got) != want.notes || m.names.Len() > 0 {
			t.Fatalf("after %d hours there are %d names, and the notes %q", want.hours, m.names.Len(), got)
		}
	}
	if len(m.notes.byName) > 0 {
		t.Fatal("the name outlives its notes")
	}
}

func TestNotesAreBounded(t *testing.T) {
	m := journalled()
	left := m.wall().Unix()
	m.notes.add(note{"oldest", []byte("x"), left})
	for i := range maxNotes {
		m.notes.add(note{"busy", []byte(strconv.Itoa(i)), left})
	}
	got := m.notesOf("busy")
	if m.notes.all.Len() != maxNotes || len(m.notesOf("oldest")) > 0 || len(got) != notesPerClaim || string(got[notesPerClaim-1]) != strconv.Itoa(maxNotes-1) {
		t.Fatalf("%d notes are kept, and a claim gets %d", m.notes.all.Len(), len(got))
	}
}
