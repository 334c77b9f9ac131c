package fix

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/understudy-ha/understudy/internal/fixwire"
	"github.com/understudy-ha/understudy/internal/httpgw/envelope"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// These bound one read, so that it delays no heartbeat and its reply fits a body.
const (
	// A read that waited five seconds would look like a stalled request to status and the alerts.
	maxReadWait    = 4 * time.Second
	maxReadBytes   = 256 << 10
	maxReadEntries = 1 << 15
)

// A read is a terminal's request for its feed after a position.
type read struct {
	lane         *lane
	seq          wire.Seq
	after        fixwire.Position
	oldest       bool // It gave no position, and starts with the oldest that is kept.
	since, until mono.Time
}

type readers struct {
	reads []read
	// looked is where the feeds ended when the reads last looked.
	looked fixwire.Position
	shown  []byte
}

// isRead reports whether a request reads a feed. The proxy passes the target in the head.
func isRead(q *wire.Request) bool {
	if len(q.Body) == 0 {
		return len(q.Head) > 0 && strings.HasPrefix(envelope.Head(q.Head).Target(), fixwire.FeedTarget)
	}
	return bytes.HasPrefix(q.Body, []byte(fixwire.FeedTarget))
}

func (r *read) parse(now mono.Time, q *wire.Request) (err error) {
	target := string(q.Body)
	if target == "" {
		target = envelope.Head(q.Head).Target()
	}
	path, query, _ := strings.Cut(strings.TrimSpace(target), "?")
	values, err := url.ParseQuery(query)
	after, wait := values.Get("after"), values.Get("wait")
	values.Del("after")
	values.Del("wait")
	if err != nil || path != fixwire.FeedTarget || len(values) > 0 {
		return errors.New("a feed is read as /feed?after=POSITION&wait=4s, and belongs to the terminal that asks")
	}
	r.since, r.until, r.oldest = now, now, after == ""
	if wait != "" {
		d, err := time.ParseDuration(wait)
		if err != nil {
			return fmt.Errorf("wait=%.20q is not a duration, such as 4s", wait)
		}
		r.until = now.Add(min(max(d, 0), maxReadWait))
	}
	if !r.oldest {
		r.after, err = fixwire.ParsePosition(after)
	}
	return err
}

func (m *Machine) startRead(d *receiver.Delivery) {
	r := read{lane: m.laneOf(d.Stream), seq: d.Seq}
	if err := errors.Join(r.lane.unfit, r.parse(m.now, &d.Request)); err != nil {
		m.streams.Answer(d.Stream, d.Seq, wire.Rejected, []byte(err.Error()))
	} else if !m.serve(&r) {
		m.reads = append(m.reads, r)
	}
}

// serveReads has the reads look again, if the feeds have grown.
func (m *Machine) serveReads() {
	if end := (fixwire.Position{Period: m.book.period, Number: m.book.complete}); end != m.looked {
		m.looked = end
		m.sweepReads()
	}
}

func (m *Machine) sweepReads() {
	kept := m.reads[:0]
	for i := range m.reads {
		if r := &m.reads[i]; !m.serve(r) {
			kept = append(kept, *r)
		}
	}
	clear(m.reads[len(kept):])
	m.reads = kept
}

func (m *Machine) giveBackReads() {
	for _, r := range m.reads {
		m.streams.GiveBack(r.lane.stream, r.seq, false)
	}
	m.reads = slices.Delete(m.reads, 0, len(m.reads))
}

// serve answers a read if there is anything to say or its time is up, and reports whether it did.
func (m *Machine) serve(r *read) bool {
	s := r.lane.stream
	if s.Ending() != receiver.Live {
		m.streams.GiveBack(s, r.seq, false)
		return true
	}
	m.answer = m.answer[:0]
	note, err := fixwire.NoteMore, error(nil)
	if m.node.Informed() {
		note, err = m.collect(r)
	}
	switch {
	case err != nil:
		m.streams.Answer(s, r.seq, wire.Rejected, []byte(err.Error()))
	case len(m.answer) > 0 || m.now >= r.until:
		m.appendLine(r, []byte(note))
		m.streams.AnswerRepeatable(s, r.seq, wire.Replied, m.answer)
	default:
		return false
	}
	return true
}

// appendLine leaves the position out if the read has none yet.
func (m *Machine) appendLine(r *read, text []byte) {
	if !r.oldest {
		m.answer = r.after.AppendTo(m.answer)
	}
	m.answer = append(fixwire.AppendEscaped(append(m.answer, '\t'), text), '\n')
}

// collect moves a read on, adds its entries to the answer, and returns the note that ends them.
func (m *Machine) collect(r *read) (note string, err error) {
	caughtUp := fixwire.NoteOffline
	if m.state == open {
		caughtUp = fixwire.NoteCurrent
	} else if m.wanted() && m.wait < longestWait {
		caughtUp = fixwire.NoteMore
	}
	if r.oldest {
		first := m.log.firstUsed(0)
		if first == nil {
			return caughtUp, nil
		}
		r.after, r.oldest = fixwire.Position{Period: first.period, Number: number(first.inbound.floor) - 1}, false
	}
	i, known := m.log.find(r.after.Period)
	// Only the venue can say that a position is too far. This node may just lack the messages.
	ahead := r.after.Period > m.book.period || r.after.Period == m.book.period && r.after.Number > m.book.complete
	switch {
	case ahead && m.state != open:
		return caughtUp, nil
	case ahead && m.heldAt <= r.since:
		// The connection may have died unnoticed, and the other node have held the session since.
		m.doubted, r.until = true, r.since.Add(maxReadWait)
		return fixwire.NoteMore, nil
	case ahead:
		return "", fmt.Errorf("position %v is beyond the feed's end, which is %v", r.after, m.looked)
	case !known:
		return "", fmt.Errorf("this node has nothing of the period of position %v: it is past fix.retention, or only the other node saw it", r.after)
	case uint64(r.after.Number+1) < m.log.books[i].inbound.floor:
		return "", fmt.Errorf("the messages after position %v are no longer kept; see fix.retention and fix.retention_bytes", r.after)
	}
	b, next := m.log.books[i], m.log.firstUsed(i+1)
	if b == m.book || next == nil {
		if m.collectFrom(r, b, b.complete) {
			return caughtUp, nil
		}
		return fixwire.NoteMore, nil
	}
	// What is missing from a period that is over can no longer be fetched.
	if m.collectFrom(r, b, b.highest) {
		r.after = fixwire.Position{Period: next.period}
		m.appendLine(r, []byte(fixwire.NoteEnd))
	}
	return fixwire.NoteMore, nil
}

// collectFrom reports whether the read has reached the book's message last.
func (m *Machine) collectFrom(r *read, b *book, last number) bool {
	passGap := func(through number) {
		if r.after.Number >= through {
			return
		}
		harmless := m.cfg.ReplaysEverything && through <= b.complete
		r.after.Number = through
		if !harmless {
			m.appendLine(r, []byte(fixwire.NoteGap))
		}
	}
	seen := 0
	for e := range b.inbound.from(uint64(r.after.Number) + 1) {
		if number(e.key) > last {
			break
		}
		seen++
		if seen > maxReadEntries || len(m.answer) > maxReadBytes {
			r.until = m.now
			return false
		}
		passGap(number(e.key) - 1)
		r.after.Number = number(e.key)
		switch e.owner {
		case unreadable:
			m.appendLine(r, []byte(fixwire.NoteGap))
		case r.lane.owner, everybody:
			m.shown = appendForTerminal(m.shown[:0], e.record().named(), r.lane.prefix)
			m.appendLine(r, m.shown)
		default:
		}
	}
	passGap(last)
	return true
}
