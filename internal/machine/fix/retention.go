package fix

import (
	"slices"
	"time"
)

func (l *log) trimToSize() {
	for l.noteBytes > l.limit/8 {
		l.dropNotes()
	}
	for l.bytes > l.limit {
		b, s, _ := l.oldest()
		l.dropMessages(b, s)
	}
}

// trimToAge forgets a bounded part of what is older than the given time.
func (l *log) trimToAge(before time.Time) {
	const pages = 16
	for n := 0; n < pages && len(l.notes.pages) > 0 && newestOfFirstPage(&l.notes) < before.UnixNano(); n++ {
		l.dropNotes()
	}
	for range pages {
		b, s, at := l.oldest()
		if s == nil || at >= before.UnixNano() {
			return
		}
		l.dropMessages(b, s)
	}
}

func newestOfFirstPage(s *series) int64 {
	entries := s.pages[0].entries
	return entries[len(entries)-1].record().at
}

func (l *log) oldest() (in *book, oldest *series, at int64) {
	for _, b := range l.books {
		for _, s := range [...]*series{&b.inbound, &b.orders} {
			if len(s.pages) > 0 && (oldest == nil || newestOfFirstPage(s) < at) {
				in, oldest, at = b, s, newestOfFirstPage(s)
			}
		}
		if oldest != nil {
			break
		}
	}
	return in, oldest, at
}

func (l *log) dropNotes() {
	for _, e := range l.notes.dropPage() {
		l.noteBytes -= len(e.fact) + entryOverhead
	}
}

func (l *log) dropMessages(b *book, s *series) {
	for _, e := range s.dropPage() {
		l.bytes -= len(e.fact) + entryOverhead
		l.forgetIDs(b, e.record().named())
	}
	b.gapFills = slices.DeleteFunc(b.gapFills, func(r record) bool { return uint64(r.end) <= b.inbound.floor })
	b.advance()
	// The last books stay, since a reader may have reached their ends.
	for len(l.books) > keptPeriods && len(l.books[0].inbound.pages)+len(l.books[0].orders.pages) == 0 {
		old := l.books[0]
		l.series = slices.DeleteFunc(l.series, func(s *series) bool { return s == &old.inbound || s == &old.orders })
		l.books = slices.Delete(l.books, 0, 1)
	}
}
