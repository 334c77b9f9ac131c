package fix

import (
	"cmp"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/fixwire"
	"github.com/understudy-ha/understudy/internal/report"
)

// Counts returns the machine's totals.
func (m *Machine) Counts() Counts { return m.counts }

// Status describes the session as this node sees it.
func (m *Machine) Status() *report.FIX {
	s := &report.FIX{State: m.state.String(), Open: m.state == open, Venue: m.address(), Failure: cmp.Or(m.alarm, m.failure),
		Closed: m.closed, Stopped: m.alarm != "", NextOut: uint64(m.next), KeptBytes: m.log.bytes + m.log.noteBytes}
	switch {
	case m.state != down:
	case s.Stopped:
		s.State = "stopped"
	case s.Closed != "":
		s.State = "closed"
	}
	if m.book != nil {
		s.Period, s.Generation, s.LastIn = m.book.period.String(), m.book.period.Generation(), uint64(m.book.complete)
	}
	if _, oldest, _ := m.log.oldest(); oldest != nil {
		s.KeptSince = time.Unix(0, oldest.pages[0].entries[0].record().at).UTC()
	}
	return s
}

// Audit returns the part of the audit trail that follows a cursor, about as many bytes as
// given, and the cursor after it. The cursor's three places move on in the order of time.
func (m *Machine) Audit(from report.AuditCursor, bytes int) (found []report.AuditRecord, next report.AuditCursor) {
	from.Until = cmp.Or(from.Until, m.wall.UnixNano()+int64(time.Millisecond))
	for bytes > 0 {
		var first *record
		var place *report.AuditPlace
		var key uint64
		consider := func(s *series, at *report.AuditPlace, from uint64) bool {
			for e := range s.from(from) {
				if r := e.record(); first == nil || r.precedes(first) {
					first, place, key = &r, at, e.key
				}
				return true
			}
			return false
		}
		inBooks := func(at *report.AuditPlace, of func(*book) *series) {
			i, _ := m.log.find(period(at.Period))
			_ = slices.ContainsFunc(m.log.books[i:], func(b *book) bool {
				if b.period == period(at.Period) {
					return consider(of(b), at, at.Key)
				}
				return consider(of(b), at, 0)
			})
		}
		consider(&m.log.notes, &from.Notes, from.Notes.Key)
		inBooks(&from.Orders, func(b *book) *series { return &b.orders })
		inBooks(&from.Inbound, func(b *book) *series { return &b.inbound })
		if first == nil || first.at > from.Until {
			break
		}
		*place = report.AuditPlace{Period: uint64(first.period), Key: key + 1}
		r := m.describe(first)
		found = append(found, r)
		bytes -= 2*len(r.Message) + len(r.Reason) + 256
	}
	return found, from
}

// precedes orders the messages of one turn too: what came is before what it made us send.
func (r *record) precedes(other *record) bool {
	switch {
	case r.at != other.at:
		return r.at < other.at
	case r.sort == factInbound || other.sort == factInbound:
		return r.sort == factInbound
	}
	return r.number < other.number
}

// maxAudited is where a message is cut, so that one reply can hold it.
const maxAudited = maxOrder + 1<<10

func (m *Machine) describe(r *record) report.AuditRecord {
	a := report.AuditRecord{Time: time.Unix(0, r.at).UTC(), Direction: report.AuditOut, Period: r.period.String(), Number: uint64(r.number),
		Terminal: string(r.terminal), Message: r.message[:min(len(r.message), maxAudited)]}
	if len(r.message) > maxAudited {
		a.Reason = "only its start is shown"
	}
	switch i, known := m.numbers.find(r.period); {
	case r.sort == factRefused:
		a.Direction, a.Reason = report.AuditRefused, string(r.detail)
	case r.sort == factOrder && known && m.numbers.periods[i].skipped(r.number):
		a.Reason = "the venue did not consume it"
	case r.sort == factInbound, r.sort == factGapFill:
		var msg fixwire.Message
		a.Direction = report.AuditIn
		if msg.Parse(r.named()) == nil {
			a.Terminal = m.names.terminalOf(m.names.prefixOf(&msg))
		}
		if msg.Malformed {
			a.Reason = "it is malformed, so the feeds show a gap"
		}
	}
	return a
}

// A Condition is what a log should tell of a session, whenever it changes.
type Condition struct {
	Open    bool
	Failure string
}

// Condition returns the session's present condition.
func (m *Machine) Condition() Condition { return Condition{m.state == open, m.failure} }
