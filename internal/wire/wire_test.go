package wire

import (
	"bytes"
	"fmt"
	"testing"
	"time"
)

type record interface {
	Decode([]byte) bool
	AppendTo([]byte) []byte
}

type wholeFrame struct {
	Frame
	Segments []Segment
}

func (f *wholeFrame) AppendTo(b []byte) []byte { return f.AppendWith(b, f.Segments...) }

func (f *wholeFrame) Decode(body []byte) bool {
	f.Frame.Decode(body)
	for s := (Segment{}); f.Next(&s); s = (Segment{}) {
		f.Segments = append(f.Segments, s)
	}
	ok := f.OK()
	f.segments, f.context = Reader{}, Context{}
	return ok
}

type wholeRequest struct{ Request }

func (q *wholeRequest) AppendTo(b []byte) []byte { return append(q.AppendHead(b), q.Body...) }

var header = StreamHeader{Stream: StreamID{1, 2}, Ticket: Ticket{3, 400}, Acked: Acked{500, 6}}

// Each sample comes with an empty value of its type to decode into.
var samples = []func() (sample, empty record){
	func() (record, record) {
		desk, item := Origin{Terminal: []byte("desk"), Return: 9}, AppendItem(nil, []byte("\x00hi"))
		receipt := Receipt{Full: true, Have: Pos{10, 11}, Held: []Span{{Pos{10, 500}, Pos{12, 0}}, {Pos{14, 0}, Pos{14, 3}}}}
		return &wholeFrame{Frame{Epoch: 0x301, Path: 5, Serial: 2, Oldest: 1<<32 - 2, Poll: true, Contended: true, HasAck: true, Ack: Ack{9, []Gap{{1<<32 - 1, 3}, {7, 7}}}}, []Segment{
			{StreamHeader: header, Origin: desk, Epoch: 0x301, Poll: true, HasReceipt: true, Receipt: receipt, First: 501},
			{StreamHeader: header, Origin: desk, Epoch: 0x301, Shape: OneItem, First: 501, Data: item},
			{StreamHeader: header, Epoch: 0x301, Shape: ItemRun, First: 7, Data: append(item, item...)},
			{StreamHeader: StreamHeader{Round: 2}, Epoch: 0x301, Shape: ItemPart, First: 2, Fragment: Fragment{9000, 77, 100}, Data: []byte("part")},
		}}, &wholeFrame{}
	},
	func() (record, record) { return &Census{Epoch: 1, Return: 2, Through: 3, Sum: 4}, &Census{} },
	func() (record, record) {
		return &wholeRequest{Request{Kind: Reject, Cause: MaxCause, Use: HandedOver, Redelivered: true, Key: []byte("k"), Deadline: 1 << 60, Once: true, Fingerprint: 7, Head: []byte("h"), Body: []byte("why")}}, &wholeRequest{}
	},
	func() (record, record) {
		return &Claimed{Next: 9, Unread: 2, LastKey: []byte("key"), Notes: [][]byte{[]byte("note")}}, &Claimed{}
	},
	func() (record, record) {
		return &Notice{StreamHeader: header, Epoch: 5, Return: 6, Refusal: RefusedBytes, Terminal: []byte("desk")}, &Notice{}
	},
	func() (record, record) { return &Probe{Challenge: 1, Epoch: 2}, &Probe{} },
	func() (record, record) {
		return &ProbeReply{Echo: 1, Highest: 2, Heard: 3, Opened: 4, Entries: 5, Fault: "no database"}, &ProbeReply{}
	},
	func() (record, record) { return &Beacon{Epoch: 1, Upstream: true}, &Beacon{} },
	func() (record, record) {
		return &RollCall{Stream: header.Stream, Ticket: header.Ticket, Epoch: 1, Challenge: 2, Round: 3, Held: 4, Newest: 5,
			Clocks: []Reading{{Clock: 8, Time: 9}, {Clock: 10, Time: 11}}, Earlier: []Challenge{6, 7}}, &RollCall{}
	},
	func() (record, record) {
		return &Hello{Name: []byte("a"), Started: 1 << 60, Listening: true, Challenge: 3, Echoes: []Challenge{4, 5},
			Destination: 6, Astray: true, Tenure: Tenure{7, 8, 9}}, &Hello{}
	},
	func() (record, record) {
		return &Heartbeat{Challenge: 1, Epoch: 2, Highest: 3, Ready: true, Upstream: true, Transfer: ReasonShutdown, DeadEpoch: 4,
			Reason: ReasonDied, WatchPort: 5, Uptime: time.Hour, Heard: [Senses]uint64{6, 7, 8}, Depths: Depths{9, 10, 11}}, &Heartbeat{}
	},
	func() (record, record) {
		return &Grant{Echo: 1, Primary: true, Weight: 2, Validity: time.Second, Highest: 3, Replaces: 4, Reason: ReasonUpstream}, &Grant{}
	},
	func() (record, record) {
		return &Command{ID: 1, Member: []byte("a"), Echo: 2, Body: []byte("{}")}, &Command{}
	},
	func() (record, record) {
		return &CommandReply{ID: 1, Member: []byte("a"), Part: 2, Parts: 3, Body: []byte("{}")}, &CommandReply{}
	},
}

func TestRecordsSurviveTheTripAndRefuseToBeCutShort(t *testing.T) {
	for _, newSample := range samples {
		sample, decoded := newSample()
		encoded := sample.AppendTo(nil)
		if !decoded.Decode(encoded) || fmt.Sprint(decoded) != fmt.Sprint(sample) {
			t.Errorf("%T: sent %+v, got %+v", sample, sample, decoded)
		}
		head := len(encoded)
		switch s := sample.(type) {
		case *wholeFrame:
			head = len(s.AppendHead(nil)) // A frame may end after any segment.
			if decoded.Decode(encoded[:len(encoded)-1]) {
				t.Error("a frame decodes although its last segment is cut short")
			}
		case *wholeRequest:
			head -= len(s.Body)
		default:
			if !decoded.Decode(append(encoded, "a later field"...)) {
				t.Errorf("%T: a field added at the end is refused", sample)
			}
		}
		for n := range head {
			if decoded.Decode(encoded[:n]) {
				t.Errorf("%T: %d of %d bytes decode", sample, n, len(encoded))
			}
		}
	}
}

// docs/protocol.md shows these bytes, and other clients are written from it.
func TestFrameLayout(t *testing.T) {
	h := StreamHeader{Stream: StreamID{0: 0xaa, 15: 0xbb}, Ticket: Ticket{Incarnation: 0xcc, Number: 1}, Acked: Acked{Outcomes: 300}}
	s := wholeFrame{Frame{Path: 0xdd, Serial: 7, Oldest: 7, HasAck: true, Ack: Ack{Seen: 9}},
		[]Segment{{StreamHeader: h, Shape: OneItem, First: 301, Data: AppendItem(nil, []byte("\x00hi"))}}}
	const want = "02" + "00" + "000000dd" + "00000007" + "00" + "00000009" +
		"09" + "00000000000000cc0000" + "aa0000000000000000000000000000bb" + "01" + "ac02" + "0003006869"
	if got := fmt.Sprintf("%x", s.AppendTo(nil)); got != want {
		t.Fatalf("got  %s\nwant %s", got, want)
	}
}

// FuzzRecords checks that what decodes means the same once encoded again.
func FuzzRecords(f *testing.F) {
	for i, newSample := range samples {
		sample, _ := newSample()
		f.Add(uint8(i), sample.AppendTo(nil))
	}
	f.Fuzz(func(t *testing.T, which uint8, body []byte) {
		newSample := samples[int(which)%len(samples)]
		_, first := newSample()
		_, second := newSample()
		if first.Decode(body) && (!second.Decode(first.AppendTo(nil)) || fmt.Sprint(first) != fmt.Sprint(second)) {
			t.Fatalf("%+v became %+v", first, second)
		}
	})
}

func FuzzFraming(f *testing.F) {
	f.Add([]byte("\x01\x00\x05\x00\x03abc\x63\x00\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		out, records := NewOutbox(len(data)+MinDatagram), Records(data)
		for kind, body, ok := records.Next(); ok; kind, body, ok = records.Next() {
			out.Add(Route{}, kind, body)
			var items []byte
			for item, rest := NextItem(body); item != nil; item, rest = NextItem(rest) {
				items = AppendItem(items, item)
			}
			if !bytes.HasPrefix(body, items) {
				t.Fatalf("items %x came from %x", items, body)
			}
		}
		if packets := out.Packets(0); len(packets) > 0 && !bytes.HasPrefix(data, packets[0].Records) {
			t.Fatalf("records %x came from %x", packets[0].Records, data)
		}
	})
}

func TestOutboxPacksByRoute(t *testing.T) {
	out := NewOutbox(MinDatagram)
	third := make([]byte, MaxRecord/3-recordHeader)
	for _, to := range []Address{1, 1, 1, 1, 3, 3} {
		out.Add(Route{Responses, to}, KindFrame, third)
		out.Add(Route{Control, 0}, KindHello, nil)
	}
	var got []string
	for _, p := range out.Packets(Responses) {
		got = append(got, fmt.Sprint(p.To, len(p.Records)/len(third)))
	}
	if want := "[1 3 1 1 3 2]"; fmt.Sprint(got) != want || len(out.Packets(Control)) != 1 {
		t.Fatalf("got %v and %d control packets, want %s and 1", got, len(out.Packets(Control)), want)
	}
}
