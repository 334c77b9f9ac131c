package load

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// An echo returns what its fault makes of each request.
type echo struct {
	fault   func(n int, body []byte) [][]byte
	n       int
	replies chan [][]byte
	reached chan struct{} // It is closed after enough requests.
}

const enough = 100

func (e *echo) Send(bodies [][]byte) error {
	for _, body := range bodies {
		e.replies <- e.fault(e.n, bytes.Clone(body))
		e.n++
		if e.n == enough {
			close(e.reached)
		}
	}
	return nil
}

func (e *echo) Recv() ([][]byte, error) { return <-e.replies, nil }

// play runs a plan for enough requests, with one mark at the end.
func play(p Plan, ordered bool, fault func(int, []byte) [][]byte) (iv Interval, _ error) {
	e := &echo{fault: fault, replies: make(chan [][]byte, 1024), reached: make(chan struct{})}
	in, marks := io.Pipe()
	go func() {
		<-e.reached
		_, _ = marks.Write([]byte("\n"))
		marks.Close()
	}()
	var out bytes.Buffer
	if err := Run(Client{Open: func() (Stream, error) { return e, nil }, Ordered: ordered}, p, in, &out); err != nil {
		return iv, err
	}
	return iv, json.Unmarshal(out.Bytes(), &iv)
}

// at applies a fault to the tenth request alone.
func at(fault func(body []byte) [][]byte) func(int, []byte) [][]byte {
	return func(n int, body []byte) [][]byte {
		if n == 10 {
			return fault(body)
		}
		return [][]byte{body}
	}
}

func swapped() func(int, []byte) [][]byte {
	var held []byte
	return func(n int, body []byte) [][]byte {
		switch n {
		case 10:
			held = body
			return nil
		case 11:
			return [][]byte{body, held}
		}
		return [][]byte{body}
	}
}

func TestEveryReplyIsChecked(t *testing.T) {
	for name, c := range map[string]struct {
		fault   func(int, []byte) [][]byte
		ordered bool
		want    string
	}{
		"clean":            {at(func(b []byte) [][]byte { return [][]byte{b} }), true, ""},
		"lost":             {at(func([]byte) [][]byte { return nil }), false, "got no reply"},
		"doubled":          {at(func(b []byte) [][]byte { return [][]byte{b, b} }), false, "came twice"},
		"cut short":        {at(func(b []byte) [][]byte { return [][]byte{b[:len(b)-1]} }), false, "differs"},
		"empty":            {at(func([]byte) [][]byte { return [][]byte{nil} }), false, "0 bytes"},
		"changed":          {at(func(b []byte) [][]byte { b[100]++; return [][]byte{b} }), false, "differs"},
		"swapped":          {swapped(), true, "came before"},
		"swapped, allowed": {swapped(), false, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := play(Plan{Size: 128, Streams: 1, Window: 8}, c.ordered, c.fault)
			if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestSmallestBodyIsCheckedWhole(t *testing.T) {
	for i := range MinSize {
		a, body := audit{stream: 3, filler: newFiller(MinSize)}, make([]byte, MinSize)
		a.write(body, 0, time.Second)
		body[i] ^= 1
		if _, err := a.check(body); err == nil {
			t.Errorf("a change to byte %d passed", i)
		}
	}
}

// One stall must count against every request that fell due during it, not
// only against the one that met it.
func TestLatencyCountsFromTheIntendedTime(t *testing.T) {
	const stall = 80 * time.Millisecond
	iv, err := play(Plan{Size: 128, Streams: 1, Window: 1, Rate: 1000}, true, at(func(b []byte) [][]byte {
		time.Sleep(stall)
		return [][]byte{b}
	}))
	if err != nil {
		t.Fatal(err)
	}
	latency, err := hdrhistogram.Decode(iv.Latency)
	if err != nil {
		t.Fatal(err)
	}
	if p75 := time.Duration(latency.ValueAtPercentile(75)); p75 < stall/4 || iv.Gap < stall/2 {
		t.Errorf("p75 %v and gap %v after a stall of %v", p75, iv.Gap, stall)
	}
	if offered := int64(iv.Elapsed/time.Millisecond) + 1; iv.PerStream[0] > offered {
		t.Errorf("%d replies when only %d requests were due", iv.PerStream[0], offered)
	}
}
