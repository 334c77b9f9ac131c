package fix

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	tag "github.com/understudy-ha/understudy/fix"
	"github.com/understudy-ha/understudy/internal/fixwire"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// maxFetched is the most messages that every venue replays for one ResendRequest.
	maxFetched = 2500
	// slotWait bounds the wait for the last holder's slots, which may lie unread in our socket.
	slotWait = 100 * time.Millisecond
)

// A handshake is what a connection learns on its way to being open.
type handshake struct {
	logon number // Our Logon had this number.
	// These were known when the Logon was sent. Later facts may be of a later connection.
	provedBefore, inboundBefore number

	resumed number // The venue expected this number: it had consumed all below it.
	first   number // The GapFill leads to this number.
	floor   number // Every slot from here up to first is held.

	inboundLogon, fetchingThrough number

	// resends says that the order which may have been at resumed is sent again. If its slot is held, that is lastSlot.
	resends  bool
	lastSlot *run
}

// Connected tells the machine that a connection has been made.
func (m *Machine) Connected(now mono.Time, id ConnectionID) {
	if id != m.id {
		return
	}
	m.setTime(now)
	m.state, m.since, m.heardAt = loggingOn, now, now
	m.nonce = fmt.Appendf(nil, "%x-", m.env.Rand.Uint64())
	m.provedBefore, m.inboundBefore = m.numbering.proved, m.book.highest
	// A Logon that is too high makes the venue say which number it expects.
	m.logon = 1
	if known := max(m.numbering.highest, m.used); known > 0 {
		m.logon = known + 2*m.window
	}
	m.next = m.logon
	if m.succeedsDead && m.numbering.lostAt < m.numbering.highest {
		// The role may move on before the venue lets us in.
		m.announce(m.numbers.encode(factLost, m.book.period, m.numbering.highest))
	}

	fields := tag.AppendInt(tag.Append(nil, fixwire.EncryptMethod, "0"), fixwire.HeartBtInt, int64(m.cfg.Heartbeat/time.Second))
	if m.cfg.ApplVersion != "" {
		fields = tag.Append(fields, fixwire.DefaultApplVerID, m.cfg.ApplVersion)
	}
	for _, field := range m.cfg.LogonFields {
		fields = append(append(fields, field...), tag.SOH)
	}
	m.note(record{sort: factSent, number: m.logon, message: m.framer.Append(nil, fixwire.Logon, m.logon, m.wall, fields)})
	m.write(fixwire.Logon, append(fields, m.opts.Credentials...))
}

// A refusal may expect other things, such as a time. To take that for a number would raise the session's for good.
var aboutNumbers, expects = regexp.MustCompile(`(?i)seq`), regexp.MustCompile(`(?i)\bexpect\D{0,32}(\d+)`)

func (m *Machine) onLogonAnswer(msg *fixwire.Message) error {
	switch {
	case msg.Is(fixwire.Logout):
		return m.onRefusal(msg)
	case !msg.Is(fixwire.Logon):
		return fmt.Errorf("the venue answered the Logon with a message of type %.8q", msg.Type)
	case string(msg.Get(fixwire.ResetSeqNumFlag)) == "Y" && m.logon > 1:
		return m.raiseAlarm("it reset them at the Logon")
	case msg.Number <= m.inboundBefore:
		return m.raiseAlarm(fmt.Sprintf("it sent its message %d, after %d", msg.Number, m.inboundBefore))
	}
	m.state, m.since = asking, m.now
	m.onAdmitted()
	m.inboundLogon, m.expected = msg.Number, msg.Number+1
	m.keepInbound(msg)
	return nil
}

// onRefusal learns the venue's number from a Logout that says ours was too low.
func (m *Machine) onRefusal(msg *fixwire.Message) error {
	text := msg.Get(tag.Text)
	expected := fixwire.ParseNumber(msg.Get(fixwire.NextExpectedSeqNum))
	if found := expects.FindSubmatch(text); found != nil && aboutNumbers.Match(text) {
		expected = cmp.Or(expected, fixwire.ParseNumber(found[1]))
	}
	if expected <= m.logon || expected > fixwire.MaxNumber/2 {
		return fmt.Errorf("the venue refused the Logon: %.200q", text)
	}
	// To go on would put the last period's reports into the feeds a second time.
	if last := m.numbers.before(m.book.period); m.logon == 1 && last != nil && last.mayExpect(expected, m.window) {
		if i, ok := m.log.find(last.period); !ok || msg.Number > m.log.books[i].highest {
			return fmt.Errorf("a new period has begun, but the venue has not reset its numbers: it expects %d", expected)
		}
	}
	if msg.Number > m.inboundBefore {
		m.keepInbound(msg)
	}
	m.used = max(m.used, expected)
	return fmt.Errorf("the Logon's number was too low: the venue expects %d", expected)
}

func (m *Machine) onResendRequest(msg *fixwire.Message) error {
	from := fixwire.ParseNumber(msg.Get(fixwire.BeginSeqNo))
	switch {
	case m.state <= skipping && m.resumed != 0 && from == m.resumed:
		return nil // Our TestRequest fell into the gap, and made it ask again.
	case m.state != asking || m.resumed != 0 || from == 0 || from > m.logon:
		return fmt.Errorf("the venue asked for our messages from %d again, in mid-session", from)
	case from < m.provedBefore:
		return m.raiseAlarm(fmt.Sprintf("it expects our message %d, after consuming %d", from, m.provedBefore))
	}
	m.resumed, m.since = from, m.now
	m.ask()
	return nil
}

// ask goes on once the venue has shown its number, and the slot before that has come.
// To go on without it would leave every order in flight unknown.
func (m *Machine) ask() {
	switch {
	case m.resumed == 0 && m.tested == 0:
		m.test()
	case m.resumed == 0:
	case m.resumed == 1 || m.numbering.floor(m.resumed) < m.resumed || m.now.Sub(m.since) > slotWait:
		m.skipFrom(m.resumed)
	}
}

// skipFrom passes over every number that any holder can have announced, so that none
// is ever used for two orders. No order is replayed.
func (m *Machine) skipFrom(resumed number) {
	m.state, m.since, m.resumed = skipping, m.now, resumed
	m.first = max(m.next+1, resumed+2*m.window)
	if m.logon == 1 {
		m.first = m.next // The venue had consumed nothing, so nobody has announced anything.
		m.test()
		return
	}
	if resumed < m.logon {
		m.next = resumed
	}
	m.announce(m.numbers.encode(factLed, m.book.period, m.first))
	fields := tag.AppendTime(tag.Append(m.fields[:0], fixwire.PossDupFlag, "Y"), fixwire.OrigSendingTime, m.wall)
	m.fields = tag.AppendInt(tag.Append(fields, fixwire.GapFillFlag, "Y"), fixwire.NewSeqNo, int64(m.first))
	m.send(fixwire.SequenceReset, m.fields)
	m.next = m.first
	m.test()
}

// onSkipped announces what the GapFill has made true, now that the venue has proved it.
func (m *Machine) onSkipped() {
	// A venue that crashes forgets the number of the order in hand. So that slot counts as
	// consumed, unless all that is known of the last connection's end is its holder's loss.
	empty := m.resumed + 1
	m.resends = (m.succeedsDead || m.resumed <= m.numbering.lostAt) && m.numbering.brokeAt <= m.resumed
	if m.resends || m.logon == 1 {
		empty = m.resumed
	}
	m.succeedsDead = false
	for _, r := range slices.Backward(m.numbering.from(empty)) {
		if r.first <= m.resumed && m.lastSlot == nil {
			m.lastSlot = &r
		}
		if r.seq != 0 && r.first < m.first && !m.numbering.skipped(r.first) {
			through := r.seq - 1 + wire.Seq(max(empty, r.first)-r.first)
			m.announce(m.numbers.encodeMark(m.book.period, r.stream, mark{m.first, through}))
		}
	}
	m.announce(m.numbers.encodeRun(m.book.period, run{first: empty, end: m.first}))
	m.announced, m.floor = m.first, m.numbering.floor(m.first)
	m.state, m.since = fetching, m.now
}

// fetch asks for the next of the venue's messages that are missing, or opens the session.
func (m *Machine) fetch() {
	switch have := m.book.complete; {
	case have >= m.inboundLogon:
		m.state, m.since = open, m.now
		m.onOpen()
		m.streams.CallRoll(m.now)
	case have >= m.fetchingThrough:
		m.fetchingThrough, m.since = min(have+maxFetched, m.inboundLogon-1), m.now
		m.fields = tag.AppendInt(tag.AppendInt(m.fields[:0], fixwire.BeginSeqNo, int64(have+1)), fixwire.EndSeqNo, int64(m.fetchingThrough))
		m.send(fixwire.ResendRequest, m.fields)
	}
}

func (m *Machine) raiseAlarm(how string) error {
	m.alarm = "the venue's numbers went backwards: " + how + ". Reconcile with the venue, and then run `understudy fix new-period`"
	return errors.New(m.alarm)
}
