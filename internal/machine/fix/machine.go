package fix

import (
	"cmp"
	"time"

	"github.com/understudy-ha/understudy/config"
	tag "github.com/understudy-ha/understudy/fix"
	"github.com/understudy-ha/understudy/internal/fixwire"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/embedded"
	"github.com/understudy-ha/understudy/internal/machine/facts"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/machine/relay"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// sweepEvery is how often deadlines, halts and the retention are looked at.
	sweepEvery = 20 * time.Millisecond
	// maxQuoted bounds what the audit trail keeps of a refused request, and of the reason.
	maxQuoted = 1 << 10
)

// Options are the driver's side of a machine.
type Options struct {
	// Wall returns the time of day at a time of the machine's.
	Wall func(mono.Time) time.Time
	// Credentials are further fields for the Logon, which no log may show. Each ends in SOH.
	Credentials []byte
	// Window replaces the usual window, so that the simulator reaches its end. Both nodes must have the same.
	Window fixwire.Number
}

// A Machine is one node's FIX connector.
type Machine struct {
	env    machine.Env
	cfg    *config.FIX
	opts   Options
	window number

	node    *embedded.Machine
	streams *receiver.Connector
	names   *names
	numbers numbers
	log     *log

	// These are for the present period.
	book      *book
	numbering *numbering

	session
	lanes
	readers

	now     mono.Time
	wall    time.Time
	noted   int64 // It is the time of the last note, each of which has its own.
	sweepAt mono.Time
	counts  Counts

	message      fixwire.Message
	fact, answer []byte
}

// Counts is what a machine has done since it started.
type Counts struct {
	Logons, RefusedLogons, Disconnects uint64
	Orders, Received, Refused, Unknown uint64
}

// New returns a machine, which does nothing until a node has been given its Connector.
func New(env machine.Env, opts Options) *Machine {
	cfg := &env.Config.FIX
	m := &Machine{env: env, cfg: cfg, opts: opts, window: cmp.Or(opts.Window, window), names: newNames(cfg)}
	m.log = newLog(m.names, cfg.RetentionBytes)
	sender, target := env.Config.Upstream.CompIDs()
	m.framer = fixwire.NewFramer(cfg.Version, sender, target)
	m.waiting = map[idHash]*order{}
	return m
}

// Connector returns what a node's assembly needs to run the machine.
func (m *Machine) Connector() embedded.Options {
	return embedded.Options{
		Connector: receiver.ConnectorOptions{PureRejections: true, JudgesRepeats: true, Pipelined: true, OnOwned: m.onOwned},
		Facts:     []facts.Set{&m.numbers, m.log},
		Process:   m.process,
		Attach:    func(node *embedded.Machine) { m.node = node },
		Serve: func(c *receiver.Connector) machine.Machine {
			m.streams = c
			return m
		},
	}
}

// process lets feeds be read whatever the user's processor or a halt says, and lets cancels pass a halt.
func (m *Machine) process(users relay.Processor) relay.Processor {
	return func(terminal string, s *settings.Snapshot, q *wire.Request) (v relay.Verdict) {
		if isRead(q) {
			return relay.Verdict{Exempt: true}
		}
		if body := q.Body; users != nil {
			v = users(terminal, s, q)
			if q.Kind == wire.Reject {
				m.noteRefusal(terminal, body, string(q.Body))
				return v
			}
		}
		v.Exempt = v.Exempt || string(tag.Get(q.Body[:min(len(q.Body), 8)], tag.MsgType)) == fixwire.Cancel
		return v
	}
}

// Receive implements machine.Machine.
func (m *Machine) Receive(now mono.Time, d *wire.Datagram) {
	m.now = now
	m.streams.Receive(now, d)
}

func (m *Machine) setTime(now mono.Time) { m.now, m.wall = now, m.opts.Wall(now) }

// Advance implements machine.Machine.
func (m *Machine) Advance(now mono.Time) mono.Time {
	m.setTime(now)
	if now >= m.sweepAt || m.node.Settings() != m.settings || m.node.Epoch() != m.epoch {
		m.sweepAt = now.Add(sweepEvery)
		m.sweep()
	}
	next := m.tendSession()
	if !m.node.Serving() {
		m.giveBackReads()
		if m.state == down {
			m.giveBackOrders()
		}
	}
	var d receiver.Delivery
	for m.streams.Next(&d) {
		if isRead(&d.Request) {
			m.startRead(&d)
		} else {
			m.takeOrder(&d)
		}
	}
	next = min(next, m.writeOrders())
	m.serveReads()
	for m.streams.Ended.Len() > 0 {
		m.streams.Ended.Pop()
	}
	m.streams.SetBusy(m.state != down)
	next = min(next, m.sweepAt, m.streams.Advance(now))
	if m.streams.Ready() {
		return now
	}
	return next
}

func (m *Machine) sweep() {
	m.followPlan()
	m.sweepLanes()
	m.sweepReads()
	m.log.trimToAge(m.wall.Add(-m.cfg.Retention))
	m.numbers.trim()
	m.streams.SetFault(m.fault())
}

// announce records a fact about our numbers, and sends it ahead of this turn's output.
func (m *Machine) announce(fact []byte) {
	m.numbers.Merge(m.now, fact)
	m.node.Facts.Announce(m.now, fact)
}

// encode returns a fact about a message of the present period and time.
func (m *Machine) encode(r *record) []byte {
	r.period, r.at = m.book.period, m.wall.UnixNano()
	if r.sort != factInbound && r.sort != factOrder && r.sort != factUse {
		m.noted = max(m.noted+1, r.at)
		r.at = m.noted
	}
	m.fact = r.appendTo(m.fact[:0])
	return m.fact
}

func (m *Machine) note(r record) {
	fact := m.encode(&r)
	m.log.Merge(m.now, fact)
	m.node.Facts.Record(m.now, fact)
}

func (m *Machine) noteRefusal(terminal string, request []byte, reason string) {
	m.counts.Refused++
	if m.book != nil {
		m.note(record{sort: factRefused, terminal: []byte(terminal), message: request[:min(len(request), maxQuoted)],
			detail: []byte(reason[:min(len(reason), maxQuoted)])})
	}
}
