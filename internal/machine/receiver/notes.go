package receiver

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	noteLife = 7 * 24 * time.Hour
	// maxNotes bounds the notes of all names together. Beyond it some go early.
	maxNotes = 1 << 16
	// notesPerClaim bounds the notes in the reply to a claim.
	notesPerClaim = 1024
)

// A note is what a name's holder left when it freed the name.
type note struct {
	nameKey
	terminal string // It left the note, and is charged for it.
	text     []byte
	left     int64 // It was left then, in Unix seconds.
	serial   uint64
}

// notes outlive their names for a while, and do not count as names. Each list has the oldest first.
type notes struct {
	byTerminal container.Table[string, container.FIFO[*note]]
	byName     map[string][]*note // A list has the notes of every owner's name.
	count      int
	serial     uint64
}

// add makes room at the cost of the terminal that has most, so that a busy one cannot
// push out the notes of a quiet one.
func (n *notes) add(x *note) {
	if n.count == maxNotes {
		n.dropOldest(slices.MaxFunc(slices.Collect(n.byTerminal.All()), func(a, b *container.FIFO[*note]) int {
			return cmp.Or(a.Len()-b.Len(), cmp.Compare((*a.At(0)).terminal, (*b.At(0)).terminal))
		}))
	}
	if n.byName == nil {
		n.byName = map[string][]*note{}
	}
	own := n.byTerminal.Get(x.terminal)
	if own == nil {
		own = new(container.FIFO[*note])
		n.byTerminal.Add(x.terminal, own)
	}
	n.count++
	n.serial++
	x.serial = n.serial
	own.Push(x)
	n.byName[x.name] = append(n.byName[x.name], x)
}

func (n *notes) dropOldest(own *container.FIFO[*note]) {
	x := own.Pop()
	n.count--
	if own.Len() == 0 {
		n.byTerminal.Remove(x.terminal)
	}
	list := n.byName[x.name]
	copy(list[1:], list[:slices.Index(list, x)]) // It is near the front, so those before it move.
	list[0], n.byName[x.name] = nil, list[1:]
	if len(list) == 1 {
		delete(n.byName, x.name)
	}
}

func (n *notes) expire(now time.Time) {
	for own := range n.byTerminal.All() {
		for own.Len() > 0 && now.Sub(time.Unix((*own.At(0)).left, 0)) > noteLife {
			n.dropOldest(own)
		}
	}
}

// notesOf returns the notes for a stream's claim of the name.
func (m *Machine) notesOf(s *Stream, name string) (texts [][]byte) {
	m.notes.expire(m.wall())
	for _, x := range m.notes.byName[name] {
		if s.sees(x.owner, x.terminal) {
			texts = append(texts, x.text)
		}
	}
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
	m.removeName(s)
	if len(d.Body) > 0 {
		x := &note{nameKey: *s.key, terminal: s.terminal, text: slices.Clone(d.Body), left: m.wall().Unix()}
		m.notes.expire(m.wall())
		m.notes.add(x)
		m.writeNote(x)
	}
	m.Answer(s, d.Seq, wire.Replied, nil)
}

func (m *Machine) writeNote(x *note) {
	b := wire.AppendBytes(append(m.Batch.Begin(), entryNote), x.name)
	b = wire.AppendUvarint(wire.AppendBytes(b, x.text), x.left)
	m.Batch.End(wire.AppendBytes(wire.AppendBytes(b, x.terminal), x.owner))
}

// writeNotes adds the notes to a checkpoint.
func (m *Machine) writeNotes() {
	m.notes.expire(m.wall())
	all := slices.Concat(slices.Collect(maps.Values(m.notes.byName))...)
	slices.SortFunc(all, func(a, b *note) int { return cmp.Compare(a.serial, b.serial) })
	for _, x := range all {
		m.writeNote(x)
	}
}

func (m *Machine) restoreNote(r *wire.Reader) {
	x := new(note)
	x.name, x.text, x.left = string(r.Bytes(wire.MaxKey)), slices.Clone(r.Bytes(wire.MaxNote)), int64(r.Uvarint())
	x.terminal, x.owner = string(r.Bytes(wire.MaxName)), string(r.Bytes(wire.MaxName))
	m.notes.add(x)
}
