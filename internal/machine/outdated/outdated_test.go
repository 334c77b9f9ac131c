package outdated

import (
	"bytes"
	"encoding/hex"
	"slices"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// The first release sealed these, under the key below.
const (
	open = "0101000000071aa867530900000000000000000000000000000000000000000000010000000000000000ae79be9f48df05a6a8ebde9e48b2205915fd764331ad5a8f80248a2bebdc9766d7a3758dd5fa04f429c483366c8e9e3f8b0ff655dbbfd3b69dd8"
	// Each of these has two requests: under the ticket that a responder gives, and under an upstream's.
	ourRequests   = "0101000000071aa867530900000000000000000000000000000000000000000000020000000000000000ff391aedc0a415dcff1d1770aec2799a0d811b11c1473afb81a15b3b95161c6900242c66443a6604cb5d57bfff210bf9005301acb0b3edc7cecbbf17b3a0071eff9ea4650c51"
	otherRequests = "0101000000071aa867530900000000000000000000000000000000000000000000030000000000000000346d87431131abed11012a7ca8db5b8dd1a9d06f2a70ecfb9246fdff09a72d6c7a9d7ea0558c30815b8e695c6f66f4ddc6fe70538cac51bfbc2878cfe901439e5ff03257816e"
)

var key = append([]byte{1}, make([]byte, 31)...)

func datagram(t *testing.T, text string) []byte {
	d, err := hex.DecodeString(text)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestOnlyRequestsThatNoUpstreamHasSeenAreRejected(t *testing.T) {
	for _, c := range []struct {
		sent       string
		kind       wire.Kind
		rejections int
	}{{open, kindOpened, 0}, {ourRequests, kindSegment, 2}, {otherRequests, kindRefused, 0}} {
		reply := New([16]byte{3}).Answer(0, key, datagram(t, c.sent))
		plain, err := cipherOf(key, reply[10:26]).Open(nil, nonceOf(reply), reply[headerSize:], reply[:headerSize])
		if err != nil {
			t.Fatal(err)
		}
		var kinds []wire.Kind
		records := wire.Records(plain)
		for kind, _, ok := records.Next(); ok; kind, _, ok = records.Next() {
			kinds = append(kinds, kind)
		}
		if got := bytes.Count(plain, []byte(Reason)); !slices.Equal(kinds, []wire.Kind{kindBeacon, c.kind}) || got != c.rejections {
			t.Errorf("got the kinds %v and %d rejections, want kind %d and %d", kinds, got, c.kind, c.rejections)
		}
	}
}

func TestAStrangerOrAFloodGetsNoAnswer(t *testing.T) {
	const second = mono.Time(time.Second)
	r, d := New([16]byte{3}), datagram(t, open)
	if r.Answer(0, make([]byte, 32), d) != nil || r.Answer(second, key, d[:headerSize+3]) != nil {
		t.Error("a datagram under another key, or one cut short, was answered")
	}
	if r.Answer(2*second, key, d) == nil || r.Answer(2*second, key, d) != nil {
		t.Error("of two datagrams at once, exactly the first should be answered")
	}
}
