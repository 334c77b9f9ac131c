package sim

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	tag "github.com/understudy-ha/understudy/fix"
	"github.com/understudy-ha/understudy/internal/driver/route"
	"github.com/understudy-ha/understudy/internal/fixwire"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/sender"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// A desk is a terminal that sends orders to a FIX venue, and reads its feed.
type desk struct {
	*host
	m       *market
	machine *sender.Machine
	process machine.Machine

	blotters []*blotter
	opened   int
	feed     *sender.Stream
	reading  bool

	// These outlive the process.
	position fixwire.Position
	started  bool // The position has been set.
}

// A blotter is one stream of orders.
type blotter struct {
	stream *sender.Stream
	name   string
	wanted int
	ids    []string // They are listed by request number.
	read   int
}

func newDesk(m *market, name string) *desk {
	d := &desk{m: m}
	d.host = m.w.addHost(name, d, wire.Responses)
	d.terminal = wire.NewTerminal(name, 0)
	return d
}

func (d *desk) boot(env machine.Env, _ mono.Time) {
	d.machine, d.blotters, d.feed, d.reading = sender.New(env, route.NewFinder(env.Config)), nil, nil, false
	d.process = d.present(env, wire.PartyTerminal, wire.Requests, d.machine)
}

func (d *desk) halt(bool) {}

func (d *desk) audit(a *queues.Audit) {
	var streams []*sender.Stream
	if d.feed != nil {
		streams = append(streams, d.feed)
	}
	for _, b := range d.blotters {
		streams = append(streams, b.stream)
	}
	sender.Audit(a, d.machine, streams)
}

func (d *desk) Receive(now mono.Time, datagram *wire.Datagram) { d.process.Receive(now, datagram) }

func (d *desk) Advance(now mono.Time) mono.Time {
	for _, b := range d.blotters {
		d.work(now, b)
	}
	d.readFeed(now)
	return d.process.Advance(now)
}

// trade spreads the desk's orders over the storm, in bursts, some on new streams.
func (d *desk) trade() {
	w := d.w
	if !w.storm {
		return
	}
	const bursts = 40
	w.after(w.upTo(4*w.plan.storm/bursts), d.trade)
	if !d.up || d.paused {
		return
	}
	if len(d.blotters) == 0 || w.chance(0.1) {
		d.opened++
		d.blotters = append(d.blotters, &blotter{stream: d.machine.Open(d.now(), w.plan.window, func() {}), name: fmt.Sprint("s", d.opened)})
	}
	pick(w, d.blotters...).wanted += 1 + w.rand.IntN(2*w.plan.requests/bursts)
	d.kick()
}

func (d *desk) work(now mono.Time, b *blotter) {
	w, s := d.w, b.stream
	for kind, _, body, ok := s.Read(); ok; kind, _, body, ok = s.Read() {
		d.checkOutcome(b.ids[b.read], kind, body)
		b.read++
	}
	s.Acknowledge(now)
	for len(b.ids) < b.wanted && s.State() == sender.Open && s.Fits(1, 100) {
		id, more := fmt.Sprintf("%s/%d", b.name, len(b.ids)+1), ""
		switch {
		case w.chance(0.02):
			id, more = b.name+"/bad", "|34=7"
		case w.chance(0.02):
			id = b.name + "/asks"
		}
		q := wire.Request{Body: fmt.Appendf(nil, "35=D|11=%s|55=ACME%s", id, more)}
		if strings.HasSuffix(id, "asks") {
			q.Body[3] = 'H'
		}
		d.machine.SetDefaultDeadline(now, &q)
		s.Send(&q)
		b.ids = append(b.ids, id)
	}
}

func (d *desk) checkOutcome(id string, kind wire.AnswerKind, body []byte) {
	w, ran, asks := d.w, d.m.executed[d.name+":"+id], strings.HasSuffix(id, "asks")
	w.logf("%s: %s ends as %d, %s", d.name, id, kind, body)
	switch {
	case kind == wire.Unknown && !d.m.gentle && ran:
		w.mark("order unknown, and run")
	case kind == wire.Unknown && !d.m.gentle:
		w.mark("order unknown, and not run")
	case kind == wire.Rejected && strings.HasSuffix(id, "bad"):
	case kind == wire.Replied && (ran || asks) && string(tag.Get(body, tag.ClOrdID)) == id && asks == (string(tag.Get(body, tag.ExecType)) == "I"):
		w.mark("order replied")
	default:
		w.fail("order %s of %s ended as kind %d, %q; it ran: %v", id, d.name, kind, body, ran)
	}
}

func (d *desk) unfinished() string {
	for _, b := range d.blotters {
		if b.read < b.wanted {
			return fmt.Sprintf("%s has the outcomes of %d of %d orders on %s, in state %d", d.name, b.read, b.wanted, b.name, b.stream.State())
		}
	}
	return ""
}

func (d *desk) readFeed(now mono.Time) {
	if d.feed == nil {
		d.feed = d.machine.Open(now, 1, func() {})
	}
	if kind, _, body, ok := d.feed.Read(); ok {
		d.reading = false
		switch {
		case kind == wire.Replied:
			d.checkFeed(body)
		case kind == wire.Rejected && d.period(d.position) < len(d.m.over):
			// Only the other node saw the period that is over. The desk reconciles, and goes on.
			d.position = fixwire.Position{Period: fixwire.NewPeriod(d.position.Period.Index()+1, 0)}
		case kind == wire.Rejected:
			d.w.fail("%s cannot read its feed: %s", d.name, body)
		}
		d.feed.Acknowledge(now)
	}
	if !d.reading && d.feed.State() == sender.Open {
		d.reading = true
		request := []byte(fixwire.FeedTarget + "?wait=100ms&after=")
		if d.started {
			request = d.position.AppendTo(request)
		}
		d.feed.Send(&wire.Request{Body: request})
	}
}

// period returns which of the venue's periods a position is in.
func (d *desk) period(p fixwire.Position) int {
	first, _ := d.w.cfg.FIX.PeriodAt(d.m.midnight.Add(-time.Minute))
	return p.Period.Index() - first
}

// checkFeed holds each entry against the venue's own record, and all that the feed passes over too.
func (d *desk) checkFeed(reply []byte) {
	w := d.w
	for line := range bytes.Lines(reply) {
		at, text, _ := strings.Cut(strings.TrimSuffix(string(line), "\n"), "\t")
		if at == "" {
			continue
		}
		p, err := fixwire.ParsePosition(at)
		if !d.started {
			d.position, d.started = fixwire.Position{Period: p.Period}, true
			if text == fixwire.NoteEnd {
				d.position.Period = 0
			}
		}
		if text == fixwire.NoteEnd && err == nil && p.Period > d.position.Period && p.Number == 0 {
			w.mark("end of a period in a feed")
			d.position = p
			continue
		}
		isMessage := text[0] != '#'
		if err != nil || p.Period != d.position.Period || p.Number < d.position.Number || isMessage && p == d.position {
			w.fail("%s's feed went from %v to %q", d.name, d.position, line)
		}
		if p == d.position {
			continue
		}
		if text == fixwire.NoteGap {
			w.mark("gap in a feed")
		}
		// What the venue would replay may be missing only once its period is over, and never silently.
		excused := text == fixwire.NoteGap && d.period(p) < len(d.m.over)
		for i, sent := range d.m.sentIn(d.period(p))[d.position.Number:p.Number] {
			id, ours := strings.CutPrefix(string(tag.Get(sent.Fields, tag.ClOrdID)), d.name+":")
			shown := isMessage && d.position.Number+fixwire.Number(i)+1 == p.Number
			if ours != shown && !excused || shown && !strings.HasPrefix(text, "35=8|11="+id+"|37=") {
				w.fail("%s's feed went from %v to %q, but the venue had sent %q", d.name, d.position, line, sent.Fields)
			}
		}
		d.position = p
	}
}
