package sender

import (
	"github.com/understudy-ha/understudy/queues"
)

// Audit checks the invariants of a terminal. It is for tests, and is no method so
// that the linker always leaves it out of programs. The caller lists the streams
// that it has not closed, since the machine forgets one that was refused.
func Audit(a *queues.Audit, m *Machine, unclosed []*Stream) {
	for _, s := range unclosed {
		if m.uplink.ends.Get(s.ID()) != s.end {
			a.Ring(&s.end.Requests)
			a.Ring(&s.end.Answers)
		}
	}
	AuditUplink(a, m.uplink)
}

// AuditUplink checks the invariants of an uplink, all of whose rings must belong to
// its ends or have been shown already.
func AuditUplink(a *queues.Audit, u *Uplink) {
	handshakes := 0
	for e := range u.ends.All() {
		a.Ring(&e.Requests)
		a.Ring(&e.Answers)
		switch e.phase {
		case linked:
			a.Link(e.link)
			auditCursors(a, e)
		case opening, closing:
			handshakes++
		case idle:
		}
	}
	if handshakes != u.handshakes.Len() {
		a.Failf("%d streams are opening or closing, and %d repeat their handshake", handshakes, u.handshakes.Len())
	}
	a.Pool(u.requests)
	a.Pool(u.answers)
	a.Path(u.path)
	a.Hop(u.hop)
}

func auditCursors(a *queues.Audit, e *End) {
	acked := e.header.Acked
	a.Ascending("Acked.Outcomes, Requests.Base, read.Outcomes, Requests.Have",
		acked.Outcomes, e.Requests.Base(), e.read.Outcomes, e.Requests.Have())
	a.Ascending("Acked.Events, read.Events", acked.Events, e.read.Events)
	a.Equal("Acked.Answers, Answers.Base", acked.Answers(), e.Answers.Base())
	a.Ascending("read.Answers, Answers.Have", e.read.Answers(), e.Answers.Have())
}
