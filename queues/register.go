package queues

import (
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A Register is the streams of one terminal, as a node or the upstream knows them. While
// the terminal's census agrees with it, they are all alive, and none needs to say so.
//
// When the two disagree the terminal polls every stream. That adds those that are
// missing here, and those that stay silent are struck off when the next census comes.
// The zero value is empty.
type Register struct {
	entries   []*Entry
	nextCheck mono.Time
	disagrees bool // The last census did not agree.
}

// An Entry is one stream's place in a register. The zero value has none.
type Entry struct {
	register *Register
	index    int
	header   *wire.StreamHeader
	spoke    bool // It has been heard since the last census that did not agree.
	vouched  mono.Time
}

// Len returns the number of streams.
func (r *Register) Len() int { return len(r.entries) }

// Note is called for each segment of a stream. It takes the entry from any other register.
func (r *Register) Note(e *Entry, header *wire.StreamHeader) {
	e.spoke = true
	if e.register != r {
		e.Leave()
		e.register, e.index, e.header = r, len(r.entries), header
		r.entries = append(r.entries, e)
	}
}

// Leave takes the stream off its register, if it is on one.
func (e *Entry) Leave() {
	r := e.register
	if r == nil {
		return
	}
	end := len(r.entries) - 1
	last := r.entries[end]
	r.entries[e.index], last.index = last, e.index
	r.entries[end] = nil
	r.entries, e.register = r.entries[:end], nil
}

// Vouched returns when a census last vouched for the stream.
func (e *Entry) Vouched() mono.Time { return e.vouched }

// Agrees checks a census, which terminals send every keepalive. Each check visits every
// stream, so a census that comes much sooner gets the verdict of the one before.
func (r *Register) Agrees(now mono.Time, c *wire.Census, keepalive time.Duration) bool {
	if now < r.nextCheck {
		return !r.disagrees
	}
	r.nextCheck = now.Add(keepalive / 4)
	ours := wire.Census{Through: c.Through}
	for i := len(r.entries) - 1; i >= 0; i-- {
		if e := r.entries[i]; r.disagrees && !e.spoke {
			e.Leave()
		} else {
			ours.Count(e.header)
		}
	}
	r.disagrees = ours.Sum != c.Sum
	for _, e := range r.entries {
		if r.disagrees {
			e.spoke = false
		} else if e.header.Ticket.Number <= c.Through {
			e.vouched = now
		}
	}
	return !r.disagrees
}
