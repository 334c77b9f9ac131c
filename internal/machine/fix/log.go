package fix

import (
	"cmp"
	"encoding/binary"
	"hash/maphash"
	"slices"

	tag "github.com/understudy-ha/understudy/fix"
	"github.com/understudy-ha/understudy/internal/fixwire"
	"github.com/understudy-ha/understudy/internal/machine/facts"
	"github.com/understudy-ha/understudy/internal/mono"
)

// A book is the messages of one period.
type book struct {
	period          period
	inbound, orders series
	gapFills        []record // They are sorted by number.
	highest         number   // No message of the venue's is known to have a higher one.
	complete        number   // Each of the venue's numbers up to here is held, passed over or forgotten.

	uses   map[idHash]use
	owners map[idHash]ownership // They are listed by OrderID.
}

// advance moves complete as far as it can go.
func (b *book) advance() {
	b.complete = max(b.complete, number(b.inbound.floor)-1)
	for b.complete < b.highest {
		next := b.complete + 1
		if b.inbound.get(uint64(next)) != nil {
			b.complete = next
			continue
		}
		i := slices.IndexFunc(b.gapFills, func(r record) bool { return r.number <= next && next < r.end })
		if i < 0 {
			return
		}
		b.complete = b.gapFills[i].end - 1
	}
}

// A log is the set of facts of [facts.KindFIXMessage]: the feeds and the audit trail.
type log struct {
	names *names
	books []*book // The oldest comes first.
	// notes has the messages with no slot and the refusals, by time.
	notes  series
	series []*series // All are here, in the order of their serials.
	serial int

	limit            int // It bounds bytes. The notes may take an eighth as much again.
	bytes, noteBytes int
	block            []byte // New facts are cut from it.

	seed    maphash.Seed
	message fixwire.Message
}

const (
	numbersPerPage = 8  // This and the next count bits.
	nanosPerPage   = 30 // That is about a second.
	placeBits      = 40
	blockSize      = 64 << 10
	// entryOverhead is about what an entry and its share of the indexes take.
	entryOverhead = 96
)

func newLog(names *names, limit int) *log {
	l := &log{names: names, limit: limit - limit/9, seed: maphash.MakeSeed()}
	l.enlist(&l.notes, nanosPerPage)
	return l
}

func (l *log) enlist(s *series, shift int) {
	l.serial++
	*s = series{serial: l.serial, shift: shift, floor: 1}
	l.series = append(l.series, s)
}

func (l *log) find(p period) (int, bool) {
	return slices.BinarySearchFunc(l.books, p, func(b *book, p period) int { return cmp.Compare(b.period, p) })
}

// of returns a period's book, which it makes if there is none.
func (l *log) of(p period) *book {
	i, ok := l.find(p)
	if !ok {
		b := &book{period: p, uses: map[idHash]use{}, owners: map[idHash]ownership{}}
		l.enlist(&b.inbound, numbersPerPage)
		l.enlist(&b.orders, numbersPerPage)
		l.books = slices.Insert(l.books, i, b)
	}
	return l.books[i]
}

// firstUsed returns the first book from the given index on that has anything of the
// venue's, or nil. A period that only a clock or a setting has begun is not in the feeds.
func (l *log) firstUsed(from int) *book {
	for _, b := range l.books[from:] {
		if b.highest > 0 {
			return b
		}
	}
	return nil
}

func (l *log) keep(fact []byte) []byte {
	if len(fact) > cap(l.block)-len(l.block) {
		l.block = make([]byte, 0, max(blockSize, len(fact)))
	}
	l.block = append(l.block, fact...)
	l.bytes += len(fact) + entryOverhead
	return l.block[len(l.block)-len(fact):]
}

func (l *log) Kind() facts.Kind { return facts.KindFIXMessage }

func (l *log) Merge(_ mono.Time, fact []byte) (news, ok bool) {
	r, ok := decode(fact)
	if !ok {
		return false, false
	}
	switch r.sort {
	case factInbound:
		ok = l.message.Parse(r.named()) == nil
		news = ok && l.addInbound(l.of(r.period), &l.message, fact)
	case factOrder:
		b := l.of(r.period)
		news = l.addOrder(b, r.number, fact)
		asked := fingerprintOf(string(r.terminal), string(tag.Get(r.message, tag.MsgType)), r.message)
		b.addUse(l.hash(tag.Get(r.message, tag.ClOrdID)), r.number, asked)
	case factUse:
		ok = len(r.detail) == 8
		news = ok && l.of(r.period).addUse(l.hash(r.message), r.number, fingerprint(binary.BigEndian.Uint64(r.detail)))
	case factSent, factRefused:
		news = l.addNote(r.at, fact)
	case factGapFill:
		news = l.addGapFill(l.of(r.period), r, fact)
	case factForgotten:
		b := l.of(r.period)
		news = uint64(r.number) > b.inbound.floor
		b.inbound.floor, b.highest = max(b.inbound.floor, uint64(r.number)), max(b.highest, r.number-1)
		b.advance()
	default:
		ok = false
	}
	l.trimToSize()
	return news, ok
}

func (l *log) addInbound(b *book, m *fixwire.Message, fact []byte) bool {
	if !b.inbound.wants(uint64(m.Number)) {
		return false
	}
	owner := l.names.ownerOf(m)
	b.inbound.add(entry{uint64(m.Number), owner, l.keep(fact)})
	b.highest = max(b.highest, m.Number)
	b.advance()
	l.indexIDs(b, m, owner)
	return true
}

func (l *log) addOrder(b *book, at number, fact []byte) bool {
	if !b.orders.wants(uint64(at)) {
		return false
	}
	b.orders.add(entry{key: uint64(at), fact: l.keep(fact)})
	return true
}

func (l *log) addNote(at int64, fact []byte) bool {
	if !l.notes.wants(uint64(at)) {
		return false
	}
	// A note has memory of its own, or it would pin a block long after the block's messages.
	l.notes.add(entry{key: uint64(at), fact: slices.Clone(fact)})
	l.noteBytes += len(fact) + entryOverhead
	return true
}

// addGapFill keeps the fact as a note too, which puts it in the audit trail.
func (l *log) addGapFill(b *book, r record, fact []byte) bool {
	l.addNote(r.at, fact)
	i, _ := slices.BinarySearchFunc(b.gapFills, r.number, func(g record, n number) int { return cmp.Compare(g.number, n) })
	if uint64(r.end) <= b.inbound.floor || i < len(b.gapFills) && b.gapFills[i].number == r.number && b.gapFills[i].end >= r.end {
		return false
	}
	b.gapFills = slices.Insert(b.gapFills, i, record{sort: r.sort, period: r.period, number: r.number, at: r.at, end: r.end})
	b.highest = max(b.highest, r.end-1)
	b.advance()
	return true
}

// Walk takes a page at a time. A place is a series' serial and a page's id.
func (l *log) Walk(_ mono.Time, place int, each func(fact []byte)) (next int) {
	if place == 0 {
		for _, b := range l.books {
			each((&record{sort: factForgotten, period: b.period, number: number(b.inbound.floor)}).appendTo(nil))
		}
	}
	for _, s := range l.series {
		first := s.serial << placeBits
		if i := s.seek(uint64(max(place-first, 0))); i < len(s.pages) {
			for _, e := range s.pages[i].entries {
				each(e.fact)
			}
			return first + int(s.pages[i].id) + 1
		}
	}
	for _, b := range l.books {
		for _, r := range b.gapFills {
			each(r.appendTo(nil)) // Its note may have been forgotten.
		}
	}
	return 0
}
