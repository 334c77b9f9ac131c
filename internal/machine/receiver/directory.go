package receiver

import (
	"cmp"
	"slices"

	"github.com/understudy-ha/understudy/internal/wire"
)

// This file lists and deletes names, for their owners and for holders of the data key.

// pageBytes ends a page of names. It is small, since a page is made even when memory is short.
const pageBytes = 8 << 10

// manages reports whether s may see and delete the name that holder has.
func (s *Stream) manages(holder *Stream) bool { return s.owner == "" || s.terminal == holder.terminal }

func (s *Stream) nameID() wire.NameID { return wire.NameID{Terminal: s.terminal, Name: s.key.name} }

// inHand reports whether a stream or a handler still works under the name.
func (s *Stream) inHand() bool { return s.ending == Live || s.running > 0 }

func (m *Machine) manageNames(d *Delivery) {
	r := wire.Read(d.Body)
	id := r.NameID()
	switch {
	case !r.OK():
		m.reject(d.Stream, d.Seq, wire.CauseUnsupported, "the upstream does not understand this request")
	case d.Kind == wire.ListNames:
		m.Answer(d.Stream, d.Seq, wire.Replied, m.namesAfter(d.Stream, id))
	default:
		m.deleteName(d, id)
	}
}

func (m *Machine) namesAfter(asker *Stream, after wire.NameID) (page []byte) {
	var holders []*Stream
	for s := range m.names.All() {
		if asker.manages(s) && s.nameID().Compare(after) > 0 {
			holders = append(holders, s)
		}
	}
	slices.SortFunc(holders, func(a, b *Stream) int { return a.nameID().Compare(b.nameID()) })
	for _, s := range holders {
		if len(page) >= pageBytes {
			break
		}
		e := wire.NameEntry{NameID: s.nameID(), Owned: s.key.owner != "", Open: s.inHand(), Next: s.Number(s.started + 1)}
		for seq := max(s.answers.Base(), 1) + 1; seq <= s.answers.Have(); seq++ { // Answer 1 was to its claim.
			e.Unread++
			e.Bytes += len(s.answers.Item(seq))
		}
		page = e.AppendTo(page)
	}
	return page
}

// deleteName puts the holder's last entry in the same batch as the answer, so the answer
// is not confirmed before the name is gone for good.
func (m *Machine) deleteName(d *Delivery, id wire.NameID) {
	holder := cmp.Or(m.names.Get(nameKey{id.Terminal, id.Name}), m.names.Get(nameKey{"", id.Name}))
	switch {
	case holder == nil || holder.terminal != id.Terminal || !d.Stream.manages(holder):
		m.reject(d.Stream, d.Seq, wire.CauseUnsupported, "there is no such name")
	case holder.inHand():
		m.reject(d.Stream, d.Seq, wire.CauseBusy, "the name is in use: stop its holder, and wait for upstream.stream_timeout if that does not close it")
	default:
		m.removeName(holder)
		holder.answers.Release()
		m.store.changed(holder)
		m.Answer(d.Stream, d.Seq, wire.Replied, nil)
	}
}
