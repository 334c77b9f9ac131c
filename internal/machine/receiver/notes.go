package receiver

import (
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	noteLife = 7 * 24 * time.Hour
	// maxNotes bounds the notes of all names together. Beyond it the oldest go early.
	maxNotes = 1 << 16
	// notesPerClaim bounds the notes in the reply to a claim.
	notesPerClaim = 1024
)

// A note is what a name's holder left when it freed the name.
type note struct {
	name string
	text []byte
	left int64 // It was left then, in Unix seconds.
}

// notes outlive their names for a while, and do not count as names.
type notes struct {
	all    container.FIFO[note] // The oldest is first.
	byName map[string][][]byte
}

func (n *notes) add(x note) {
	if n.all.Len() == maxNotes {
		n.dropOldest()
	}
	if n.byName == nil {
		n.byName = map[string][][]byte{}
	}
	n.all.Push(x)
	n.byName[x.name] = append(n.byName[x.name], x.text)
}

func (n *notes) dropOldest() {
	name := n.all.Pop().name
	n.byName[name] = n.byName[name][1:]
	if len(n.byName[name]) == 0 {
		delete(n.byName, name)
	}
}

func (n *notes) expire(now time.Time) {
	for n.all.Len() > 0 && now.Sub(time.Unix(n.all.At(0).left, 0)) > noteLife {
		n.dropOldest()
	}
}

// notesOf returns the notes for a claim of the name.
func (m *Machine) notesOf(name string) [][]byte {
	m.notes.expire(m.wall())
	texts := m.notes.byName[name]
	return texts[max(len(texts)-notesPerClaim, 0):]
}

func (m *Machine) wall() time.Time { return m.opts.Origin.Add(m.now.Sub(0)) }

// freeName runs a Finish. The note and the stream's entry go into one batch, so a
// crash leaves both or neither.
func (m *Machine) freeName(d *Delivery) {
	s := d.Stream
	if !m.holdsName(s) || s.running > 1 || len(d.Body) > wire.MaxNote {
		m.reject(s, d.Seq, wire.CauseUnsupported, "only a name's holder can finish, with no request running and a short note")
		return
	}
	m.names.Remove(s.name)
	if len(d.Body) > 0 {
		x := note{s.name, slices.Clone(d.Body), m.wall().Unix()}
		m.notes.add(x)
		m.writeNote(x)
	}
	m.Answer(s, d.Seq, wire.Replied, nil)
}

func (m *Machine) writeNote(x note) {
	b := wire.AppendBytes(append(m.Batch.Begin(), entryNote), x.name)
	m.Batch.End(wire.AppendUvarint(wire.AppendBytes(b, x.text), x.left))
}

// writeNotes adds the notes to a checkpoint.
func (m *Machine) writeNotes() {
	m.notes.expire(m.wall())
	for i := range m.notes.all.Len() {
		m.writeNote(*m.notes.all.At(i))
	}
}

func (m *Machine) restoreNote(r *wire.Reader) {
	m.notes.add(note{string(r.Bytes(wire.MaxKey)), slices.Clone(r.Bytes(wire.MaxNote)), int64(r.Uvarint())})
}
