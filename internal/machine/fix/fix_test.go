package fix

import (
	"bytes"
	"cmp"
	"fmt"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	tag "github.com/understudy-ha/understudy/fix"
	"github.com/understudy-ha/understudy/internal/fixwire"
	"github.com/understudy-ha/understudy/internal/wire"
)

var testConfig = config.FIX{MaxID: 20, House: "house", HeaderTags: []int{50}}

// Whatever passes is, to the venue, one message with one ClOrdID, which is the terminal's own.
func FuzzOrder(f *testing.F) {
	for _, seed := range []string{"35=D|11=a|55=X|50=desk", "35=G|41=b|11=a", "35=D\x0111=a\x0195=5\x0196=\x0111=b", "35=D|11=a|354=6|355=x|11=b", "35=D|11=a|10=000"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var o order
		o.Body = body
		if o.parse(&testConfig, "d:", func([]byte) idHash { return 1 }) != nil {
			return
		}
		// This venue knows nothing of data fields.
		counts, inHeader := map[string]int{}, true
		for field := range bytes.SplitSeq(bytes.TrimSuffix(o.fields, []byte{tag.SOH}), []byte{tag.SOH}) {
			name, value, _ := bytes.Cut(field, []byte("="))
			n, ok := tag.Int(name)
			counts[string(name)]++
			foreign := (n == 11 || n == 41) && (!bytes.HasPrefix(value, []byte("d:")) || len(value) > 20)
			if !ok || foreign || n == 35 || fixwire.IsSession(tag.Tag(n)) || n == 50 && !inHeader {
				t.Fatalf("%q passed as %q", body, o.fields)
			}
			inHeader = n == 50
		}
		if counts["11"] != 1 || counts["41"] > 1 {
			t.Fatalf("%q passed as %q", body, o.fields)
		}
	})
}

func TestTheLogIsBoundedAndCopiesWhole(t *testing.T) {
	const limit, messages = 1 << 20, 20_000
	l, venue := newLog(newNames(&testConfig), limit), fixwire.NewFramer("FIX.4.4", "V", "G")
	for n := number(1); n <= messages; n++ {
		at := time.Unix(int64(n), 0)
		message := venue.Append(nil, fixwire.Report, n, at, fmt.Appendf(nil, "11=d:%d\x0137=%[1]d\x01", n))
		l.Merge(0, (&record{sort: factInbound, number: n, at: at.UnixNano(), message: message}).appendTo(nil))
		l.Merge(0, (&record{sort: factRefused, at: at.UnixNano(), message: message}).appendTo(nil))
	}
	b := l.books[0]
	kept := messages + 1 - int(b.inbound.floor)
	if l.bytes+l.noteBytes > limit || kept < 1000 || len(b.uses) != kept || len(b.owners) != kept {
		t.Fatalf("%d bytes, with %d messages, %d ids and %d owners", l.bytes+l.noteBytes, kept, len(b.uses), len(b.owners))
	}
	copied := newLog(l.names, limit)
	for place := 0; ; {
		place = l.Walk(0, place, func(fact []byte) { copied.Merge(0, fact) })
		if place == 0 {
			break
		}
	}
	if c := copied.books[0]; copied.bytes != l.bytes || copied.noteBytes != l.noteBytes || c.complete != messages || c.inbound.floor != b.inbound.floor {
		t.Errorf("the copy has %d of %d bytes, from %d to %d", copied.bytes, l.bytes, c.inbound.floor, c.complete)
	}
	for range 2 {
		l.trimToAge(time.Unix(messages+1, 0))
	}
	if l.bytes != 0 || len(b.uses) != 0 || b.complete != messages {
		t.Errorf("after the retention there are %d bytes and %d ids, up to %d", l.bytes, len(b.uses), b.complete)
	}
}

func TestAnOrderIDIsItsOwnersWhileAnyReportIsKept(t *testing.T) {
	l, venue := newLog(newNames(&testConfig), 1<<20), fixwire.NewFramer("FIX.4.4", "V", "G")
	report := func(p period, n number, terminal string) {
		at := time.Unix(int64(p)*1e6+int64(n), 0)
		message := venue.Append(nil, fixwire.Report, n, at, fmt.Appendf(nil, "11=%s:1\x0137=x\x01", terminal))
		l.Merge(0, (&record{sort: factInbound, period: p, number: n, at: at.UnixNano(), message: message}).appendTo(nil))
	}
	expect := func(when, owner, other string) {
		id := l.hash([]byte("x"))
		if l.isAnothers(id, l.names.owner([]byte(owner+":"))) || !l.isAnothers(id, l.names.owner([]byte(other+":"))) {
			t.Errorf("%s, the order is not %s's alone", when, owner)
		}
	}
	report(0, 1, "d")
	report(0, 1000, "d")
	l.trimToAge(time.Unix(500, 0))
	expect("without its first report", "d", "e")
	l.of(1)
	expect("in the next period", "d", "e")
	report(1, 1, "e")
	expect("once the venue has used the id again", "e", "d")
}

func TestACopyOfTheNumbersKeepsMarksAndHoles(t *testing.T) {
	var ns, copied numbers
	before, after, busy := streamKey{id: [16]byte{1}}, streamKey{id: [16]byte{2}}, streamKey{id: [16]byte{3}}
	const hole, end = 50, 3 * walkedRuns
	for n := number(1); n < end; n++ {
		stream := cmp.Or(map[number]streamKey{hole - 1: before, hole + 1: after}[n], busy)
		if n != hole {
			ns.Merge(0, ns.encodeRun(0, run{first: n, end: n + 1, stream: stream, seq: wire.Seq(n)}))
		}
	}
	ns.Walk(0, 0, func(fact []byte) { copied.Merge(0, fact) })
	for _, n := range []*numbering{ns.of(0), copied.of(0)} {
		if floor := n.floor(end); n.marks[before].below >= floor || n.marks[after].below < floor || n.marks[after].through != hole+1 {
			t.Errorf("with no hole from %d on, the marks are %v", floor, n.marks)
		}
	}
}
