package fix

import (
	"cmp"
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/fixwire"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// The wait after a failure grows fourfold. The first is short, since a venue may refuse
	// one Logon while it has yet to notice that the last holder died.
	firstWait, longestWait = time.Millisecond, time.Second
	// burst is how much unused allowance the rate limit keeps.
	burst = 10 * time.Millisecond
)

// A plan says whether, when and where to log on. Roles decide only who tries: the venue is the fence.
type plan struct {
	settings *settings.Snapshot
	epoch    wire.Epoch

	closed  string // It is why no node should log on, if there is a reason.
	alarm   string // It is why this node will not, until an operator acts.
	failure string // It is how the last attempt ended, unless the session has been open since.
	shutOut bool   // That attempt got no further than its Logon.
	moving  bool   // The connection belongs to a period that is over.

	used         number // This node has used or been told of this number, but may not have announced it.
	succeedsDead bool   // The last primary has died or fallen silent, and nothing says that the venue did too.

	wait     time.Duration
	dialAt   mono.Time
	refusals container.FIFO[mono.Time] // Logons were refused then, within the last minute.
	second   bool                      // The second address is the one to try.
	due      mono.Time                 // The rate limit lets the next message go then.
}

// followPlan acts on the role, the schedule and the operator's settings.
func (m *Machine) followPlan() {
	m.settings = m.node.Settings()
	if epoch := m.node.Epoch(); epoch != m.epoch {
		m.epoch, m.succeedsDead = epoch, m.node.PredecessorLost()
		m.wait, m.dialAt, m.failure = 0, 0, ""
		// To fail at the other address first would take time, and look like a venue that has crashed.
		m.second = m.cfg.SecondAddress != "" && m.numbering != nil && m.numbering.second
	}
	index, inSession := m.cfg.PeriodAt(m.wall)
	generation := m.settings.FIXGeneration()
	// A period that any node has used is never left for an earlier one, whatever our clock or settings say.
	var newest period
	if last := m.numbers.before(^period(0)); last != nil {
		newest = last.period
	}
	if m.cfg.Schedule == "" {
		index = newest.Index() // The file may have had a schedule before.
	}
	p := fixwire.NewPeriod(index, max(generation, newest.Generation()))
	m.closed = ""
	if !inSession || p < newest {
		m.closed = "the session is closed by fix.schedule"
	}
	if reason, out := m.settings.FIXLoggedOut(); out {
		m.closed, m.alarm = settings.Explain("an operator has logged the session out", reason), ""
	}
	p = max(p, newest)
	m.moving = m.book != nil && m.book.period != p
	if m.book == nil || m.moving && m.state == down {
		m.book, m.numbering = m.log.of(p), m.numbers.of(p)
		m.moving, m.used, m.alarm, m.wait, m.dialAt = false, 0, "", 0, 0
	}
}

// wanted reports whether this node should hold the session. One that hears nobody cannot
// serve, and would keep the other node out.
func (m *Machine) wanted() bool {
	return m.node.Serving() && m.closed == "" && m.alarm == "" && !m.moving && !m.node.Isolated(m.now)
}

// dial returns when it must next be called.
func (m *Machine) dial() mono.Time {
	for m.refusals.Len() > 0 && m.now.Sub(*m.refusals.At(0)) >= time.Minute {
		m.refusals.Pop()
	}
	switch {
	case m.now < m.dialAt:
		return m.dialAt
	case len(m.out) > 0:
		return m.now // It belongs to the last connection.
	case m.refusals.Len() >= m.cfg.RefusedLogons, !m.node.Informed():
		return mono.Never
	}
	m.lastID++
	m.id, m.state, m.since = m.lastID, dialing, m.now
	return mono.Never
}

func (m *Machine) address() string {
	if m.second {
		return m.cfg.SecondAddress
	}
	return m.env.Config.Upstream.URL.Host
}

// onAdmitted ends a fault that is over. It would move the role, and a long replay would begin again.
func (m *Machine) onAdmitted() {
	if m.shutOut {
		m.failure = ""
	}
}

func (m *Machine) onOpen() {
	m.counts.Logons++
	m.failure = ""
	m.announce(m.numbers.encodeAddress(m.book.period, m.first, m.second))
}

// onDropped decides when and where to try next.
func (m *Machine) onDropped(cause error) {
	if m.state >= open {
		m.counts.Disconnects++
	}
	if cause == nil {
		m.sweepAt = 0 // A new period may be waiting.
		return
	}
	m.failure, m.shutOut = cause.Error(), m.state <= loggingOn
	if m.state == loggingOn {
		m.counts.RefusedLogons++
		m.refusals.Push(m.now)
	} else {
		m.suspectVenue()
	}
	if m.state >= open && m.now.Sub(m.since) > longestWait {
		m.wait = 0
	}
	m.wait = min(max(4*m.wait, firstWait), longestWait)
	m.dialAt = m.now.Add(m.wait)
	if m.cfg.SecondAddress != "" && (m.state == dialing || m.wait == longestWait) {
		m.second = !m.second
	}
}

// suspectVenue notes that the venue may have crashed along with a holder that was lost.
func (m *Machine) suspectVenue() {
	m.succeedsDead = false
	if n := m.numbering; n.lostAt > 0 && n.brokeAt <= n.lostAt {
		m.announce(m.numbers.encode(factBroke, m.book.period, n.lostAt+1))
	}
}

// spend counts a message against the rate limit. The interval leaves room for a burst within any second.
func (m *Machine) spend() {
	if m.cfg.Rate > 0 {
		m.due = max(m.due, m.now.Add(-burst)).Add((time.Second + burst) / time.Duration(m.cfg.Rate))
	}
}

// fault says why orders cannot flow, as far as this node can tell.
func (m *Machine) fault() string {
	switch {
	case m.closed != "" || m.alarm != "":
		return cmp.Or(m.closed, m.alarm)
	case m.node.Serving() && m.state != open:
		return m.failure
	}
	return ""
}
