package fix

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	tag "github.com/understudy-ha/understudy/fix"
	"github.com/understudy-ha/understudy/internal/fixwire"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/assembly"
	"github.com/understudy-ha/understudy/internal/machine/facts"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A dialogue plays a script of the venue's to a session, which connects whatever its node's role.
type dialogue struct {
	*Machine
	t     *testing.T
	venue *fixwire.Framer
	wrote string // It has the type of each message that the session has written.
}

func newDialogue(t *testing.T) *dialogue {
	group := func(port uint16) netip.AddrPort { return netip.AddrPortFrom(netip.MustParseAddr("239.192.0.1"), port) }
	cfg, err := (&config.Config{Cluster: 1, Nodes: []config.Node{{Name: "a"}, {Name: "b"}}, Arbiters: []config.Arbiter{{Name: "x"}},
		Network:  config.Network{Interface: "lo", RequestGroup: group(1), ConfirmGroup: group(2), ResponseGroup: group(3), ControlGroup: group(4)},
		Upstream: config.Upstream{URL: &url.URL{Scheme: "fix", Host: "venue:1", RawQuery: "sender=G&target=V"}}}).Complete()
	if err != nil {
		t.Fatal(err)
	}
	r, started := rand.New(rand.NewPCG(1, 1)), time.Unix(1e9, 0)
	env := machine.Env{Config: cfg, Self: machine.RandomID(r), Rand: r, Out: wire.NewOutbox(1472)}
	m := New(env, Options{Window: 8, Wall: func(now mono.Time) time.Time { return started.Add(time.Duration(now)) }})
	assembly.NewPair(env, 0, assembly.PairOptions{Options: assembly.Options{Name: "a", Started: started}, Connector: new(assembly.Connector(m.Connector()))})
	m.setTime(1)
	m.followPlan()
	return &dialogue{Machine: m, t: t, venue: fixwire.NewFramer("FIX.4.4", "V", "G")}
}

// play takes a line for each step. A line is a message's type and fields, in which $ stands for
// the last TestReqID; or "!" and bytes with no frame; or a dot for each tenth of a second.
func (d *dialogue) play(script string) {
	for line := range strings.SplitSeq(strings.ReplaceAll(script, "|", "\x01"), "\n") {
		if d.state == down {
			d.lastID++
			d.id = d.lastID
			d.Connected(d.now, d.id)
		}
		complete := d.book.complete
		switch {
		case line == "":
		case line[0] == '.':
			d.setTime(d.now.Add(time.Duration(len(line)) * 100 * time.Millisecond))
		case line[0] == '!':
			d.Received(d.now, d.id, []byte(line[1:]))
		default:
			fields := strings.ReplaceAll(line[1:], "$", fmt.Sprintf("%s%d", d.nonce, d.tested))
			d.Received(d.now, d.id, d.venue.Append(nil, line[:1], max(d.expected, d.book.highest+1), d.wall, []byte(fields)))
		}
		if d.state != down {
			d.carryOn()
		}
		if d.book.complete < complete {
			d.t.Fatalf("the feed's end went back from %d to %d", complete, d.book.complete)
		}
		d.takeOutput()
	}
}

func (d *dialogue) takeOutput() {
	var m fixwire.Message
	for out := d.TakeOutput(nil); len(out) > 0; out = out[len(m.Raw):] {
		size, err := d.venue.Cut(out, &m)
		if size == 0 || m.Malformed || !fixwire.IsAdministrative(m.Type) || m.Get(fixwire.ResetSeqNumFlag) != nil {
			d.t.Fatalf("the session wrote %q: %v", out, err)
		}
		d.wrote += string(m.Type)
	}
}

func (d *dialogue) expect(script string, want state, wrote string) {
	d.t.Helper()
	d.wrote = ""
	d.play(script)
	if d.state != want || d.wrote != wrote {
		d.t.Fatalf("after %q the session is %v (%s), and has written %q; want %v and %q", script, d.state, d.failure, d.wrote, want, wrote)
	}
}

const firstLogon = "A\n0112=$|\n0112=$|\n"

func TestASlowReplayIsNoSilence(t *testing.T) {
	d := newDialogue(t)
	d.expect("A34=3|\n0112=$|\n0112=$|", fetching, "A112")
	d.expect(strings.Repeat(".", 50), fetching, "1")
	d.expect("434=1|43=Y|123=Y|36=3|", open, "")
	d.expect(strings.Repeat(".", 50), down, "")
}

func TestARefusalIsNoFaultOnceTheVenueLetsUsIn(t *testing.T) {
	for script, faulty := range map[string]bool{"558=busy|": false, "A\n!garbage": true} {
		d := newDialogue(t)
		d.play(script)
		d.expect("A", asking, "A1")
		if failure := d.Condition().Failure; faulty != (failure != "") {
			t.Errorf("after %q the failure is %q", script, failure)
		}
	}
}

func TestAHolderWaitsBrieflyForTheLastSlots(t *testing.T) {
	for _, comes := range []bool{true, false} {
		d := newDialogue(t)
		d.numbers.Merge(0, d.numbers.encodeRun(0, run{first: 1, end: 5}))
		d.expect("A\n27=7|16=0|", asking, "A1")
		if comes {
			d.numbers.Merge(0, d.numbers.encodeRun(0, run{first: 5, end: 7}))
			d.expect("", skipping, "41")
		} else {
			d.expect("..", skipping, "41")
		}
	}
}

// The role may move before the venue lets anyone in.
func TestWhatAWitnessKnowsOfALostHolderPassesOn(t *testing.T) {
	for _, venueWasDown := range []bool{false, true} {
		witness, next := newDialogue(t), newDialogue(t)
		witness.numbers.Merge(0, witness.numbers.encodeRun(0, run{first: 1, end: 7}))
		witness.succeedsDead = true
		witness.expect("", loggingOn, "A")
		if venueWasDown {
			witness.state = dialing
		}
		witness.Closed(witness.now, witness.id, io.EOF)
		witness.numbers.Walk(0, 0, func(fact []byte) { next.numbers.Merge(0, fact) })
		next.expect("A\n27=7|16=0|\n0112=$|", open, "A141")
		if exact := next.floor == 1; exact == venueWasDown {
			t.Errorf("the venue was down: %v; the slots are held from %d", venueWasDown, next.floor)
		}
	}
}

func TestOnlyARefusalOfOurNumberRaisesIt(t *testing.T) {
	for fields, want := range map[string]number{
		"58=MsgSeqNum too low, expecting 77 but received 1|": 77,
		"58=Sequence number too low. Expected: 77|":          77,
		"789=77|": 77,
		"58=SendingTime is off: expected 20300101-00:00:00|": 0,
		"58=Unexpected tag 553 after MsgSeqNum|":             0,
		"789=1099511627776|":                                 0,
	} {
		d := newDialogue(t)
		d.expect("5"+fields, down, "A")
		if d.used != want {
			t.Errorf("%s gave the number %d", fields, d.used)
		}
	}
}

// To go on would put the last period's reports into the feeds again.
func TestAVenueThatHasNotResetIsNoticedAfterUnprovedSkips(t *testing.T) {
	for skips := range 4 {
		d, other := newDialogue(t), newDialogue(t)
		d.expect(firstLogon+"811=d:1|150=F|", open, "A11")
		for range skips {
			expected := d.next
			d.Closed(d.now, d.id, io.EOF)
			d.expect(fmt.Sprintf("A\n27=%d|16=0|\n..", expected), skipping, "A141")
		}
		d.numbers.Walk(0, 0, func(fact []byte) { other.numbers.Merge(0, fact) })
		p := fixwire.NewPeriod(0, 1)
		other.book, other.numbering = other.log.of(p), other.numbers.of(p)
		other.expect(fmt.Sprintf("534=%d|58=MsgSeqNum too low, expecting %d|", d.expected, d.next), down, "A")
		if !strings.Contains(other.failure, "has not reset") {
			t.Errorf("after %d skips: %s", skips, other.failure)
		}
	}
}

// The whole order can still be queued at a holder that dies, and the venue's reply can be late.
func TestARepeatIsKnownWithoutTheWholeOrder(t *testing.T) {
	request := func(d *dialogue, body string) *order {
		o := &order{lane: &lane{cleared: true}}
		o.Seq, o.Body, o.writtenAt = 1, []byte(body), 4
		if err := o.parse(&testConfig, "d:", d.log.hash); err != nil {
			t.Fatal(err)
		}
		o.asked = fingerprintOf("d", o.msgType, o.fields)
		return o
	}
	const first = "35=D|11=1|38=100|60=early"
	holder, next := newDialogue(t), newDialogue(t)
	holder.announceUse(request(holder, first))
	next.log.Merge(0, holder.fact)
	for body, want := range map[string]bool{"35=D|11=1|38=100|60=late": true, "35=D|11=1|38=999": false} {
		o := request(next, body)
		if u := next.book.uses[o.clOrdID]; u.order != 4 || o.matches(u) != want {
			t.Errorf("%s finds %+v", body, u)
		}
	}

	// With only the reply, a request matches if it may be the very one that was sent.
	bare := newDialogue(t)
	bare.expect(firstLogon+"811=d:1|150=0|", open, "A11")
	for through, want := range []bool{false, true} {
		o := request(bare, first)
		o.lane.through = wire.Seq(through)
		if u := bare.book.uses[o.clOrdID]; u.reply == 0 || o.matches(u) != want {
			t.Errorf("sent through %d, it finds %+v", through, u)
		}
	}
}

func TestOnlyALiveConnectionShowsThatAPositionIsTooFar(t *testing.T) {
	d := newDialogue(t)
	d.expect(firstLogon+"...", open, "A11")
	r := read{lane: new(lane), after: fixwire.Position{Number: 99}, since: d.now}
	if note, err := d.collect(&r); note != fixwire.NoteMore || err != nil {
		t.Fatalf("before the venue has answered, the read ends with %q, %v", note, err)
	}
	d.expect(".\n0112=$|", open, "1")
	if _, err := d.collect(&r); err == nil {
		t.Error("the position was served")
	}
}

func TestAReadNeverWaitsLongEnoughToLookStalled(t *testing.T) {
	var r read
	if err := r.parse(0, &wire.Request{Body: []byte("/feed?wait=1m")}); err != nil || r.until.Sub(0) >= 5*time.Second {
		t.Errorf("it waits for %v: %v", r.until.Sub(0), err)
	}
}

func TestTheTrailIsInOrderAndHasNoCredentials(t *testing.T) {
	d := newDialogue(t)
	d.opts.Credentials, d.cfg.LogonFields = []byte("554=secret\x01"), []string{"553=user"}
	d.id = 1
	d.Connected(d.now, d.id)
	if !bytes.Contains(d.out, []byte("\x01553=user\x01554=secret\x01")) {
		t.Errorf("the Logon is %q", d.out)
	}
	d.play(".\nA\n.\n0112=$|")
	records, _ := d.Audit(report.AuditCursor{}, 1<<20)
	var trail string
	for _, r := range records {
		trail += fmt.Sprintf("%s %s%s, ", r.Direction, tag.Get(r.Message, tag.MsgType), tag.Get(r.Message, 554))
	}
	if trail != "out A, in A, out 1, in 0, out 1, " {
		t.Errorf("the trail is %s", trail)
	}
}

func TestASessionGoesOnOnceItsScheduleIsRemoved(t *testing.T) {
	d, scheduled := newDialogue(t), fixwire.NewPeriod(20_000, 0)
	d.numbers.Merge(0, d.numbers.encode(factProved, scheduled, 9))
	d.followPlan()
	if d.closed != "" || d.book.period != scheduled {
		t.Errorf("the period is %v, and %q", d.book.period, d.closed)
	}
}

// Whatever the venue sends, the session writes only sound messages of its own, and keeps
// facts that the other node can read, a feed that is in order, and a trail that ends.
func FuzzSession(f *testing.F) {
	for _, seed := range []string{
		firstLogon + "811=d:1|37=x|39=0|\nB148=news|\n1112=a|\n345=2|372=D|\nj379=d:2|\n558=bye|",
		firstLogon + "!garbage\nA34=9|\n27=4|16=0|\n..\n0112=$|\n434=4|43=Y|123=Y|36=8|\n834=8|43=Y|11=d:3|",
		firstLogon + "436=99|\n........................................\nA141=Y|",
		"558=MsgSeqNum too low, expecting 77 but received 1|\nA\n27=77|\n..\n0112=$|",
		"5789=1099511627776|\nA34=1099511627776|\n0112=$|",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, script string) {
		d := newDialogue(t)
		d.log.Merge(0, d.encode(&record{sort: factOrder, number: 2, message: []byte("35=D\x0111=d:1\x01")}))
		d.play(script)
		d.checkCopy()
		d.checkFeed()
		for cursor, pages := (report.AuditCursor{}), 0; ; pages++ {
			var found []report.AuditRecord
			found, cursor = d.Audit(cursor, 1)
			if len(found) == 0 {
				break
			}
			if pages > 8*len(script)+8 {
				t.Fatal("the audit trail has no end")
			}
		}
	})
}

func (d *dialogue) checkCopy() {
	copied := newLog(d.names, d.cfg.RetentionBytes)
	for from, to := range map[facts.Set]facts.Set{d.log: copied, &d.numbers: new(numbers)} {
		merge := func(fact []byte) {
			if _, ok := to.Merge(0, fact); !ok {
				d.t.Fatalf("the other node cannot read %q", fact)
			}
		}
		for place := from.Walk(0, 0, merge); place != 0; {
			place = from.Walk(0, place, merge)
		}
	}
	if got := copied.of(0).complete; got != d.book.complete {
		d.t.Fatalf("the feeds end at %d, and at %d in a copy", d.book.complete, got)
	}
}

func (d *dialogue) checkFeed() {
	d.answer = nil
	if _, err := d.collect(&read{lane: &lane{prefix: "d:", owner: d.names.owner([]byte("d:"))}, oldest: true}); err != nil {
		d.t.Fatal(err)
	}
	var last number
	for line := range bytes.Lines(d.answer) {
		at, text, _ := strings.Cut(strings.TrimSuffix(string(line), "\n"), "\t")
		p, err := fixwire.ParsePosition(at)
		isMessage := tag.Get(fixwire.Unescape([]byte(text)), tag.MsgType) != nil
		if err != nil || p.Number <= last || !isMessage && text != fixwire.NoteGap {
			d.t.Fatalf("after %d the feed has %q", last, line)
		}
		last = p.Number
	}
}
