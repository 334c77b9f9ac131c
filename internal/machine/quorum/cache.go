package quorum

import (
	"cmp"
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
	limit   int    // It bounds the newest entries, and each kind of page, by weight.
	evicted uint64 // Entries up to here are in memory only as part of a page.

	reading bool
	// Followers have pages of their own. Raft asks for one again only a beat later, and by then
	// the streams could have pushed it out.
	forFollowers, forStreams pageCache
}

// A pageCache is the pages that one kind of reader has had, and wants.
type pageCache struct {
	wanted []uint64
	pages  container.FIFO[*Page]
	weight int
}

// A Page is a stretch of the log that the machine wants read back from disk.
type Page struct {
	first     uint64
	positions []journal.Position
	weight    int
	entries   []*pb.Entry
	cache     *pageCache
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
func (l *log) entry(index uint64) *pb.Entry { return l.entryFor(&l.forStreams, index) }

func (l *log) entryFor(c *pageCache, index uint64) *pb.Entry {
	e := l.slot(index).entry
	if e == nil && len(c.wanted) < maxWanted && !slices.Contains(c.wanted, index) {
		c.wanted = append(c.wanted, index)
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
	return cmp.Or(l.nextPageFor(&l.forFollowers), l.nextPageFor(&l.forStreams))
}

func (l *log) nextPageFor(c *pageCache) *Page {
	for !l.reading && len(c.wanted) > 0 {
		p := &Page{first: c.wanted[0], cache: c}
		c.wanted = slices.Delete(c.wanted, 0, 1)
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
	c := p.cache
	for c.weight+p.weight > l.limit && c.pages.Len() > 0 {
		old := c.pages.Pop()
		c.weight -= old.weight
		l.fill(old, make([]*pb.Entry, len(old.positions)))
	}
	l.fill(p, p.entries)
	c.weight, p.entries = c.weight+p.weight, nil
	c.pages.Push(p)
}

func (l *log) fill(p *Page, entries []*pb.Entry) {
	for i, e := range entries {
		if index := p.first + uint64(i); index > l.base.index {
			l.slot(index).entry = e
		}
	}
}
