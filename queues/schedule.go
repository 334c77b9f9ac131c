package queues

import (
	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/mono"
)

const (
	// quantum is how much a link sends before the next has its turn. It is also how much
	// the light links send between them before the others have one.
	quantum = 16 * packetBytes
	// lightBytes is the most that a light link holds.
	lightBytes = 3 * packetBytes
	// lightRoom is how far light links may overrun the window, which heavy ones keep full.
	lightRoom = 4 * packetBytes
	// laterTurn is how many of the polls that can wait go in one turn.
	laterTurn = 32
)

// A queueSet has a bit for each queue that a link is in.
type queueSet uint8

const (
	inReady queueSet = 1 << iota // It is in either light or heavy.
	inLater
	inSoon
	inBlocked
)

// A linkQueue holds a link at most once. Closed links are skipped when they reach the front.
type linkQueue struct{ container.FIFO[*Link] }

func (q *linkQueue) push(l *Link, bit queueSet) {
	if l.queued&bit == 0 {
		l.queued |= bit
		q.Push(l)
	}
}

func (q *linkQueue) pop(bit queueSet) *Link {
	l := q.Pop()
	l.queued &^= bit
	return l
}

// A schedule says which of a path's links sends next.
type schedule struct {
	light, heavy linkQueue // These have something to send. A small call does not wait behind bulk.
	later        linkQueue // These poll when the others let them.
	soon         linkQueue // These send their header, unless data carries it first.
	blocked      linkQueue // These wait for a trial.
	lightRun     int       // Light links have sent so many bytes since the others had a turn.
	holders      holders
	hasClosed    bool // A link has closed since the queues were last pruned.
}

func (s *schedule) eachQueue(do func(*linkQueue, queueSet)) {
	do(&s.light, inReady)
	do(&s.heavy, inReady)
	do(&s.later, inLater)
	do(&s.soon, inSoon)
	do(&s.blocked, inBlocked)
}

func (s *schedule) clearQueues() {
	s.eachQueue(func(q *linkQueue, bit queueSet) {
		for q.Len() > 0 {
			q.pop(bit)
		}
	})
}

// prune lets go of closed links, for when a silent peer keeps the queues from moving.
func (s *schedule) prune() {
	if !s.hasClosed {
		return
	}
	s.hasClosed = false
	s.eachQueue(func(q *linkQueue, bit queueSet) {
		for range q.Len() {
			if l := q.pop(bit); !l.closed {
				q.push(l, bit)
			}
		}
	})
}

func (l *Link) isHeavy() bool { return l.out.bytes > lightBytes }

// wake queues the link for a turn, if it has anything to send.
func (l *Link) wake() {
	if l.queued&inReady != 0 || l.silent() {
		return
	}
	switch p, hasData := l.path, l.sendable(); {
	case hasData && l.isHeavy():
		p.heavy.push(l, inReady)
	case hasData, l.due != noControl:
		p.light.push(l, inReady)
	}
	l.path.activate()
}

func (p *Path) othersWait() bool { return p.heavy.Len() > 0 || p.later.Len() > 0 }

func (p *Path) lightMayGo() bool {
	return p.light.Len() > 0 && p.window.inFlight < p.window.size+lightRoom && (p.lightRun < quantum || !p.othersWait())
}

func (p *Path) hasTurn() bool {
	return !p.stalled && (p.lightMayGo() || p.othersWait() && p.window.hasRoom())
}

// flush sends what the window and the hop's budget allow.
func (p *Path) flush(now mono.Time) {
	if p.silent() {
		return
	}
	if p.recheckDue {
		p.recheckDue = false
		p.holders.pollAll()
	}
	for p.hop.hasBudget() && p.hasTurn() {
		p.hop.turnsLeft--
		p.giveTurn(now)
	}
	p.endFlush(now)
}

func (p *Path) giveTurn(now mono.Time) {
	if p.lightMayGo() {
		before := p.window.inFlight
		p.light.pop(inReady).takeTurn(now, min(before+lightBytes, p.window.size+lightRoom))
		p.lightRun = min(p.lightRun+p.window.inFlight-before, quantum)
		if !p.othersWait() {
			p.lightRun = 0
		}
		return
	}
	p.lightRun = 0
	for range min(p.later.Len(), laterTurn) {
		p.later.pop(inLater).Poll()
	}
	if p.heavy.Len() > 0 {
		p.heavy.pop(inReady).takeTurn(now, min(p.window.inFlight+quantum, p.window.size))
	}
}

// holders are the links that have offered items. One whose items are freed stays until it is next visited.
type holders struct {
	links []*Link
	next  int
}

func (h *holders) add(l *Link) {
	h.links = append(h.links, l)
	l.holder = len(h.links)
}

func (h *holders) remove(l *Link) {
	if l.holder == 0 {
		return
	}
	end := len(h.links) - 1
	last := h.links[end]
	h.links[l.holder-1], last.holder = last, l.holder
	h.links[end] = nil
	h.links, l.holder = h.links[:end], 0
}

// poll polls up to n of the links that still hold items, in rotation. It goes backwards,
// so that a removal moves only a link that it has passed.
func (h *holders) poll(n int) {
	for left := len(h.links); left > 0 && n > 0; left-- {
		if h.next == 0 || h.next > len(h.links) {
			h.next = len(h.links)
		}
		h.next--
		if l := h.links[h.next]; l.holds() {
			l.Poll()
			n--
		} else {
			h.remove(l)
		}
	}
}

// pollAll polls every link that still holds items.
func (h *holders) pollAll() {
	h.next = 0
	h.poll(len(h.links))
}
