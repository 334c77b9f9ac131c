package quorum

import (
	"errors"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/wire"
)

// maxWanted bounds the pages that wait to be read. Whoever is left out asks again.
const maxWanted = 4

// The cache keeps the newest entries in memory, and the last pages read back.
type cache struct {
	limit   int    // It bounds the newest entries, and the pages, each by weight.
	evicted uint64 // Entries up to here are in memory only as part of a page.

	wanted  []uint64
	reading bool
	pages   container.FIFO[*Page]
	paged   int // The pages weigh this much.
}

// A Page is a stretch of the log that the machine wants read back from disk.
type Page struct {
	first     uint64
	positions []journal.Position
	weight    int
	entries   []*pb.Entry
}

// Read waits for the disk. It may run on any goroutine.
func (p *Page) Read(from *journal.Reader) error {
	for _, position := range p.positions {
		record, err := from.Read(position)
		if errors.Is(err, journal.ErrDropped) {
			return nil // It is no longer needed.
		}
		if err != nil {
			return err
		}
		r := wire.Read(slices.Clone(record.Data[1:]))
		p.entries = append(p.entries, readEntry(&r))
	}
	return nil
}

// entry returns an entry, or asks for it to be read and returns nil.
func (l *log) entry(index uint64) *pb.Entry {
	e := l.slot(index).entry
	if e == nil && len(l.wanted) < maxWanted && !slices.Contains(l.wanted, index) {
		l.wanted = append(l.wanted, index)
	}
	return e
}

func (l *log) evict(applied uint64) {
	for l.evicted < applied && l.weightAfter(l.evicted) > l.limit && l.slot(l.evicted+1).position < l.synced.next {
		l.evicted++
		l.slot(l.evicted).entry = nil
	}
}

func (l *log) nextPage() *Page {
	for !l.reading && len(l.wanted) > 0 {
		p := &Page{first: l.wanted[0]}
		l.wanted = slices.Delete(l.wanted, 0, 1)
		for i := p.first; i > l.base.index && i <= l.evicted && l.slot(i).entry == nil && p.weight <= l.limit/8; i++ {
			p.positions, p.weight = append(p.positions, l.slot(i).position), l.end(i)-l.end(p.first-1)
		}
		l.reading = len(p.positions) > 0
		if l.reading {
			return p
		}
	}
	return nil
}

func (l *log) takePage(p *Page) {
	l.reading = false
	for l.paged+p.weight > l.limit && l.pages.Len() > 0 {
		old := l.pages.Pop()
		l.paged -= old.weight
		l.fill(old, make([]*pb.Entry, len(old.positions)))
	}
	l.fill(p, p.entries)
	l.paged, p.entries = l.paged+p.weight, nil
	l.pages.Push(p)
}

func (l *log) fill(p *Page, entries []*pb.Entry) {
	for i, e := range entries {
		if index := p.first + uint64(i); index > l.base.index {
			l.slot(index).entry = e
		}
	}
}
