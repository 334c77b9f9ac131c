package queues

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// TestStories plays the scripts in testdata, in which one link sends to another.
// After a change of behaviour, run it with -rewrite and read the diff.
//
//	offer items=N [size=BYTES]  gives the sender more items; by default each fills a frame
//	run for=TIME                lets time pass, and prints each frame: > is the sender's
//	    [lose=(N,...)|all]      loses the sender's Nth frames of this run
//	    [lose-back=(N,...)|all] loses the receiver's
//	    [repeat=(N,...)]        delivers the sender's Nth frames twice
//	    [late=(N,...)]          delivers them after the others of their flush
//	    [quietly]               prints only the result
//	room bytes=N                sets the limit of the receiver's pool
//	free through=N              frees items at both ends, as an acknowledgement does
//	replace receiver|sender     starts that end afresh; a new sender has the same items
func TestStories(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		s := &story{rand: rand.New(rand.NewPCG(1, 1)), parts: map[wire.Seq][]uint32{}, carried: map[wire.Serial]string{}}
		s.sender, s.receiver = newEnd(s.rand), s.newReceiver()
		datadriven.RunTest(t, path, s.play)
	})
}

// storyStep is the time from one flush to the next, and so the round trip.
const storyStep = 500 * time.Microsecond

type story struct {
	rand             *rand.Rand
	now              mono.Time
	sender, receiver *end
	sent             spans                  // Some sender has sent these before.
	parts            map[wire.Seq][]uint32  // An item's fragments first began at these offsets.
	carried          map[wire.Serial]string // Each frame held these segments.
	lines            []string
}

func (s *story) newReceiver() *end {
	e := newEnd(s.rand)
	e.hop.Keepalive = 0
	return e
}

func (s *story) play(t *testing.T, d *datadriven.TestData) string {
	items := s.sender.Link.out
	switch d.Cmd {
	case "offer":
		count, size := 0, 1000
		d.ScanArgs(t, "items", &count)
		if d.HasArg("size") {
			d.ScanArgs(t, "size", &size)
		}
		for range count {
			items.Append(nil, bytes.Repeat([]byte{byte(items.Have() + 1)}, size))
		}
		s.sender.Offer(items.Have())
	case "room":
		d.ScanArgs(t, "bytes", &s.receiver.in.pool.limit.Max)
	case "free":
		var through uint64
		d.ScanArgs(t, "through", &through)
		s.receiver.in.Free(wire.Seq(through))
		items.Free(wire.Seq(through))
		s.sender.Freed()
	case "replace":
		s.replace(d.HasArg("sender"))
	case "run":
		return s.run(t, d)
	default:
		d.Fatalf(t, "unknown command %q", d.Cmd)
	}
	return ""
}

func (s *story) replace(sender bool) {
	old := s.sender.Link.out
	if !sender {
		s.receiver = s.newReceiver()
		return
	}
	s.sender = newEnd(s.rand)
	for seq := range old.Have() {
		s.sender.Link.out.Append(nil, old.Item(seq+1))
	}
	s.sender.Offer(old.Have())
	s.sender.Restart()
}

// A direction is one end's frames during one run, and what befalls them.
type direction struct {
	arrow              string
	from, to           *end
	count              int
	lose, repeat, late []string
}

func (s *story) run(t *testing.T, d *datadriven.TestData) string {
	var text string
	d.ScanArgs(t, "for", &text)
	length, err := time.ParseDuration(text)
	if err != nil {
		d.Fatalf(t, "%v", err)
	}
	values := func(key string) []string {
		if i := slices.IndexFunc(d.CmdArgs, func(a datadriven.CmdArg) bool { return a.Key == key }); i >= 0 {
			return d.CmdArgs[i].Vals
		}
		return nil
	}
	forth := direction{arrow: ">", from: s.sender, to: s.receiver, lose: values("lose"), repeat: values("repeat"), late: values("late")}
	back := direction{arrow: "<", from: s.receiver, to: s.sender, lose: values("lose-back")}
	s.lines = nil
	for until := s.now.Add(length); s.now < until; {
		s.flush(&forth)
		s.now = s.now.Add(storyStep / 2)
		s.flush(&back)
		s.now = s.now.Add(storyStep / 2)
		for _, e := range []*end{s.sender, s.receiver} {
			if err := e.audit(); err != nil {
				d.Fatalf(t, "at %v: %v", time.Duration(s.now), err)
			}
		}
	}
	got := s.receiver.in
	for seq := got.Base() + 1; seq <= got.Have(); seq++ {
		if !bytes.Equal(got.Item(seq), s.sender.Link.out.Item(seq)) {
			d.Fatalf(t, "item %d arrived changed", seq)
		}
	}
	if d.HasArg("quietly") {
		s.lines = nil
	}
	return strings.Join(append(s.lines, fmt.Sprintf("%d of %d items have arrived in order", got.Have(), s.sender.Link.out.Have())), "\n")
}

func (s *story) flush(way *direction) {
	way.from.hop.Flush(s.now)
	var onTime, late [][]byte
	for _, p := range way.from.out.Packets(wire.Requests) {
		records := wire.Records(p.Records)
		for _, body, ok := records.Next(); ok; _, body, ok = records.Next() {
			way.count++
			line, nth := s.describeFrame(body, way), strconv.Itoa(way.count)
			switch {
			case slices.Contains(way.lose, nth), slices.Contains(way.lose, "all"):
				line += " (lost)"
			case slices.Contains(way.late, nth):
				line += " (late)"
				late = append(late, body)
			case slices.Contains(way.repeat, nth):
				line += " (arrives twice)"
				onTime = append(onTime, body, body)
			default:
				onTime = append(onTime, body)
			}
			s.lines = append(s.lines, fmt.Sprintf("%4d ms %s %s", time.Duration(s.now).Milliseconds(), way.arrow, line))
		}
	}
	for _, body := range append(onTime, late...) {
		way.to.receive(s.now.Add(storyStep/2), body)
	}
	way.from.out.Reset()
}

// describeFrame leaves out what depends on the length of a header: sizes, offsets, and
// which frames of data also poll. It names a gap by what its frames carried.
func (s *story) describeFrame(body []byte, way *direction) string {
	f, segments := decode(body)
	var pieces []string
	for _, segment := range segments {
		pieces = append(pieces, s.describe(segment))
	}
	if len(pieces) == 0 && f.Poll {
		pieces = []string{"poll"}
	}
	s.carried[f.Serial] = strings.Join(pieces, "; ")
	var missed []string
	for _, gap := range f.Ack.Gaps {
		for serial := gap.First; !serial.After(gap.Last); serial++ {
			missed = append(missed, s.carried[serial])
		}
	}
	switch {
	case len(missed) > 0 && way.from == s.receiver:
		pieces = slices.Insert(pieces, 0, "ack, but for "+strings.Join(missed, ", "))
	case len(pieces) == 0:
		pieces = []string{"ack"}
	}
	return strings.Join(pieces, "; ")
}

func (s *story) describe(segment *wire.Segment) string {
	var text string
	span := wire.Span{From: wire.Start(segment.First), To: wire.Start(segment.First)}
	switch {
	case segment.Shape == wire.NoData && segment.Poll:
		return "what do you hold?"
	case segment.Shape == wire.NoData:
		return describeReceipt(&segment.Receipt)
	case segment.Shape == wire.ItemPart:
		span = fragmentSpan(segment.First, segment.Fragment, len(segment.Data))
		if !s.sent.overlaps(span) {
			s.parts[segment.First] = append(s.parts[segment.First], span.From.Offset)
		}
		part, _ := slices.BinarySearch(s.parts[segment.First], span.From.Offset+1)
		text = fmt.Sprintf("part %d of item %d", part, segment.First)
	default:
		for item, rest := wire.NextItem(segment.Data); item != nil; item, rest = wire.NextItem(rest) {
			span.To.Seq++
		}
		text = "item " + describeSpan(span)
	}
	if s.sent.overlaps(span) {
		text += " again"
	}
	s.sent.add(span)
	return text
}

func describeReceipt(rc *wire.Receipt) string {
	var held []string
	if rc.Have != wire.Start(1) {
		held = append(held, describeSpan(wire.Span{From: wire.Start(1), To: rc.Have}))
	}
	for _, span := range rc.Held {
		held = append(held, describeSpan(span))
	}
	if len(held) == 0 {
		held = []string{"nothing"}
	}
	if rc.Full {
		return "holds " + strings.Join(held, ", ") + "; full"
	}
	return "holds " + strings.Join(held, ", ")
}

func describeSpan(x wire.Span) string {
	var pieces []string
	first, last := x.From.Seq, x.To.Seq-1
	if x.From.Offset > 0 {
		pieces = append(pieces, fmt.Sprint("part of ", first))
		first++
	}
	switch {
	case first == last:
		pieces = append(pieces, fmt.Sprint(first))
	case first < last:
		pieces = append(pieces, fmt.Sprintf("%d-%d", first, last))
	}
	if x.To.Offset > 0 && x.To.Seq >= first {
		pieces = append(pieces, fmt.Sprint("part of ", x.To.Seq))
	}
	return strings.Join(pieces, ", ")
}

func (e *end) audit() error {
	var a Audit
	a.Ring(e.in)
	a.Ring(e.Link.out)
	a.Link(e.Link)
	a.Pool(e.in.pool)
	a.Path(e.path)
	a.Hop(e.hop)
	return a.Finish()
}
