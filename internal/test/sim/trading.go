package sim

import (
	"fmt"
	"io"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/fixvenue"
	"github.com/understudy-ha/understudy/internal/fixwire"
	"github.com/understudy-ha/understudy/internal/machine/fix"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A market is the world of a run with a FIX venue: the venue, the connections to it, and the desks.
type market struct {
	w      *world
	venue  *fixvenue.Venue
	conns  []*venueConn
	desks  []*desk
	window fixwire.Number
	// A gentle run has no loss, and strikes only a healthy pair, so no order may end unknown.
	gentle   bool
	closedAt mono.Time  // A primary last lacked the session then.
	downTo   time.Time  // The venue takes no connections before then.
	barred   *nodeParty // It cannot reach the venue.
	slowTo   mono.Time  // A venue that acknowledges late does so only after then.

	midnight time.Time         // A new period begins then, if there is a schedule.
	over     [][]fixvenue.Sent // These are the venue's messages of the periods that are over.

	checked  int // So many of the venue's orders have been checked.
	executed map[string]bool
	slots    map[string]bool // An order has been written at each.
	lastOf   map[string]int  // It has the last order of each stream that the venue ran.

	sawPeriodBegin []process // They ran when the venue started its new period.
}

// RunFIX plays one seed of a pair whose upstream is a FIX venue.
func RunFIX(seed uint64, trace io.Writer) (Result, error) {
	return run(seed, trace, func(w *world) {
		m := w.buildMarket()
		m.storm()
		m.settle()
	})
}

func (w *world) buildMarket() *market {
	m := &market{w: w, venue: fixvenue.New("VENUE", "GATEWAY"), window: pick[fixwire.Number](w, 4, 8, 32, 1024), gentle: w.chance(0.25),
		slots: map[string]bool{}, executed: map[string]bool{}, lastOf: map[string]int{}}
	w.market, m.venue.Late = m, w.chance(0.5)
	if m.gentle {
		m.window = max(m.window, 32) // A smaller one has no room for the session's own messages.
	}
	w.plan = plan{connector: true, deadlines: true, storm: pick(w, 500*time.Millisecond, 1500*time.Millisecond), inbox: 4000,
		faultGap: pick(w, 30*time.Millisecond, 100*time.Millisecond, 300*time.Millisecond),
		delay:    pick(w, 50*time.Microsecond, 500*time.Microsecond), requests: pick(w, 100, 400), window: pick(w, 1, 16, 4096)}
	if !m.gentle {
		w.plan.loss, w.plan.duplicate, w.plan.reorder = pick(w, 0, 0.01, 0.1, 0.3), pick(w, 0, 0.1), pick(w, 0, 0.02, 0.3)
	}
	w.configure()
	w.cfg.Upstream.StreamTimeout, w.cfg.Limits.Streams, w.cfg.Limits.QueueBytes = 10*time.Second, 1000, 256<<20
	w.cfg.Connector = config.Connector{Timeout: 2 * time.Second}
	m.configure()
	w.logf("%+v, window %d, gentle %v\n%+v", w.plan, m.window, m.gentle, w.cfg.FIX)
	for i := range pick(w, 1, 2) {
		m.desks = append(m.desks, newDesk(m, fmt.Sprint("d", i)))
	}
	w.populate()
	return m
}

func (m *market) configure() {
	w := m.w
	group := func(port uint16) netip.AddrPort { return netip.AddrPortFrom(netip.MustParseAddr("239.192.0.1"), port) }
	cfg := &config.Config{Cluster: 1, Nodes: w.cfg.Nodes, Arbiters: w.cfg.Arbiters,
		Network:  config.Network{Interface: "lo", RequestGroup: group(1), ConfirmGroup: group(2), ResponseGroup: group(3), ControlGroup: group(4)},
		Upstream: config.Upstream{URL: &url.URL{Scheme: "fix", Host: "venue:1", RawQuery: "sender=GATEWAY&target=VENUE"}},
		FIX:      config.FIX{Guard: 30 * time.Millisecond, RefusedLogons: 1000, Rate: pick(w, 0, 0, 0, 2000)}}
	m.midnight = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	if !m.gentle && w.chance(0.2) {
		cfg.FIX.Schedule = "00:00-00:00"
		w.after(w.plan.storm/2, m.newPeriod)
	}
	cfg, err := cfg.Complete()
	if err != nil {
		w.fail("%v", err)
	}
	cfg.FIX.Heartbeat = 200 * time.Millisecond
	w.cfg.Upstream.URL, w.cfg.FIX = cfg.Upstream.URL, cfg.FIX
}

// wall is the venue's clock, which the nodes' follow within the guard time.
func (m *market) wall() time.Time { return m.midnight.Add(time.Duration(m.w.now) - m.w.plan.storm/2) }

func (m *market) newPeriod() {
	m.w.logf("the venue starts a new period")
	m.w.mark("new period")
	m.over = append(m.over, m.venue.Sent)
	m.crash()
	m.venue.Reset()
	for _, n := range m.w.nodes {
		m.sawPeriodBegin = append(m.sawPeriodBegin, n.process())
	}
}

// awaitsOperator reports whether the session has stopped because it cannot tell the new period's
// numbers from the last one's. That is right only if both nodes have since lost their memory.
func (m *market) awaitsOperator() (stopped bool) {
	for _, n := range m.w.pair {
		if len(m.sawPeriodBegin) == 0 || slices.Contains(m.sawPeriodBegin, n.process()) {
			return false
		}
		stopped = stopped || n.up && strings.Contains(n.fix.Status().Failure, "has not reset its numbers")
	}
	return stopped
}

func (m *market) storm() {
	w := m.w
	if !m.gentle && w.chance(0.3) {
		// A node and the venue that crash together may repeat an order, unless the venue heeds the flag.
		m.venue.HeedsPossResend = true
		m.venue.Crashes = func() bool {
			if !w.storm || !w.chance(0.01) {
				return false
			}
			w.mark("venue crashed with an order in hand")
			w.after(0, m.crash)
			return true
		}
	}
	w.mend()
	m.tend()
	if m.gentle {
		w.await(patience, m.unhealthy)
	}
	w.storm = true
	for _, d := range m.desks {
		d.trade()
	}
	w.after(w.upTo(w.plan.faultGap), m.strike)
	w.pass(w.plan.storm)
	w.storm, m.barred = false, nil
	w.logf("the storm is over")
}

func (m *market) unhealthy() string {
	open := 0
	for _, n := range m.w.pair {
		if !n.up || n.stopping || n.half.Listening() || n.status().Following == nil || !n.assembly.Embedded.Facts.Copied() || !n.half.Other().Up {
			return n.name + " is not ready"
		}
		if n.fix.Condition().Open && n.half.Primary() {
			open++
		}
	}
	// Streams that were opened meanwhile have no marks until their roll calls are answered.
	if open != 1 || m.w.now.Sub(m.closedAt) < 10*time.Millisecond {
		return "the session is not open"
	}
	return ""
}

func (m *market) strike() {
	w := m.w
	if !w.storm {
		return
	}
	w.after(w.upTo(2*w.plan.faultGap), m.strike)
	n := w.victim()
	kind := w.rand.IntN(15)
	if m.gentle {
		if m.unhealthy() != "" {
			return
		}
		kind = w.rand.IntN(3)
	}
	w.logf("fault %d at %s", kind, n.name)
	switch kind {
	case 0:
		n.kill(false)
		w.during(n.start)
	case 1:
		if n.up && !n.paused {
			n.mode.command()
			n.kick()
		}
	case 2:
		if n.up && !n.paused {
			n.mode.(*pairNode).stop()
			w.during(n.start)
		}
	case 3:
		w.restart(n.host)
	case 4:
		for _, n := range w.nodes {
			w.restart(n.host)
		}
	case 5:
		n.pause()
		w.during(n.resume)
	case 6:
		w.cutOff(n.host, pick(w, everything, controlOnly), w.chance(0.5))
	case 7:
		w.during(w.network.cut(w.nodes[0].host, w.nodes[1].host, everything))
		w.during(w.network.cut(w.nodes[1].host, w.nodes[0].host, everything))
	case 8:
		m.crash()
	case 9:
		for _, c := range m.conns {
			c.silent = true
		}
	case 10:
		w.restart(pick(w, m.desks...).host)
	case 11:
		w.network.playBack()
	case 12:
		m.dieUnheard(n)
	default:
		m.outdate(n)
	}
}

// dieUnheard has a node die with orders of which the other has heard neither the slots nor any report.
func (m *market) dieUnheard(n *nodeParty) {
	w := m.w
	m.slowTo = w.now.Add(500 * time.Millisecond)
	mend := w.network.cut(n.host, m.other(n).host, 1<<wire.Confirms)
	m.inStorm(60*time.Millisecond, func() {
		w.restart(n.host)
		mend()
	})
}

func (m *market) other(n *nodeParty) *nodeParty { return m.w.nodes[1-slices.Index(m.w.nodes, n)] }

// inStorm acts after a while, unless the storm is over by then.
func (m *market) inStorm(after time.Duration, do func()) {
	m.w.after(after, func() {
		if m.w.storm {
			do()
		}
	})
}

// outdate leaves a primary with orders that it could not send, while the other node takes
// over, sends them and dies. The first has heard none of that when it reaches the venue again.
func (m *market) outdate(n *nodeParty) {
	w := m.w
	if m.barred != nil {
		return
	}
	m.barred, m.slowTo = n, w.now.Add(600*time.Millisecond)
	if n.conn != nil {
		m.venue.Close(&n.conn.Conn)
		m.flush()
	}
	m.inStorm(60*time.Millisecond, func() {
		for _, h := range w.hosts {
			// The cut outlasts the node's wait between attempts to connect.
			m.inStorm(500*time.Millisecond, w.network.cut(h, n.host, everything))
			m.inStorm(500*time.Millisecond, w.network.cut(n.host, h, everything))
		}
	})
	m.inStorm(200*time.Millisecond, func() {
		m.barred = nil
		w.restart(m.other(n).host)
	})
}

// tend fills orders, and frees the session of a holder that has fallen silent.
func (m *market) tend() {
	if m.w.now > m.slowTo && m.w.chance(0.1) {
		m.venue.Acknowledge(m.wall())
	}
	m.venue.Fill(m.wall(), m.w.rand.IntN(40))
	for _, c := range m.conns {
		if m.w.now.Sub(c.heard) > 300*time.Millisecond {
			m.venue.Close(&c.Conn)
		}
	}
	m.flush()
	m.w.after(m.w.upTo(20*time.Millisecond), m.tend)
}

func (m *market) settle() {
	w := m.w
	w.await(patience, func() string {
		w.mend()
		for _, d := range m.desks {
			if missing := d.unfinished(); missing != "" && !m.awaitsOperator() {
				return missing
			}
		}
		return ""
	})
	m.venue.Acknowledge(m.wall())
	m.venue.Fill(m.wall(), len(m.venue.Executed))
	last := len(m.venue.Sent)
	w.await(patience, func() string {
		w.mend()
		for _, d := range m.desks {
			if behind := d.period(d.position) != len(m.over) || int(d.position.Number) < last; behind && !m.awaitsOperator() {
				return fmt.Sprintf("%s's feed stands at %v, short of message %d", d.name, d.position, last)
			}
		}
		return ""
	})
	if m.awaitsOperator() {
		w.mark("a new period could not be told from the last")
		return
	}
	for _, h := range w.hosts {
		h.retire()
	}
}

// checkVenue holds each order that the venue has just run against all before it.
func (m *market) checkVenue() {
	for _, id := range m.venue.Executed[m.checked:] {
		stream, rest, _ := strings.Cut(id, "/")
		var seq int
		_, err := fmt.Sscan(rest, &seq)
		switch {
		case m.executed[id]:
			m.w.fail("the venue ran %s twice", id)
		case err != nil:
			m.w.fail("the venue ran %s, which should have been rejected", id)
		case seq <= m.lastOf[stream]:
			m.w.fail("the venue ran %s after order %d", id, m.lastOf[stream])
		}
		m.executed[id], m.lastOf[stream] = true, seq
	}
	m.checked = len(m.venue.Executed)
}

// sentIn returns the venue's messages of one of its periods, which count from zero.
func (m *market) sentIn(period int) []fixvenue.Sent {
	return append(slices.Clone(m.over), m.venue.Sent)[period]
}

func (m *market) options() fix.Options {
	skew := pick(m.w, 0, 10*time.Millisecond, -10*time.Millisecond)
	return fix.Options{Window: m.window, Wall: func(mono.Time) time.Time { return m.wall().Add(skew) }}
}
