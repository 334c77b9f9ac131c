package wiretap

import (
	"bytes"
	"net/netip"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

var somewhere = netip.MustParseAddrPort("10.0.0.1:7420")

func request(terminal string, records []byte) *wire.Datagram {
	d := &wire.Datagram{Source: somewhere, Records: records}
	d.Audience, d.Terminal.Name = wire.Requests, terminal
	return d
}

func TestEachDatagramIsFetchedInOrderOrCountedAsMissed(t *testing.T) {
	const count, limit = 10_000, 30_000
	var r Recorder
	filter := Filter{Groups: []wire.Audience{wire.Requests}, Terminal: "desk"}
	_, _ = r.Fetch(0, 1, filter, limit)
	r.Received(request("desk", make([]byte, limit))) // It fits no page.
	for i := range count {
		r.Received(request("desk", bytes.Repeat([]byte{byte(i)}, 1000)))
		r.Received(request("another", []byte{1}))
	}
	r.EndTurn(0, somewhere, []wire.Packet{{Records: []byte{1}}})
	fetched, missed := 0, 0
	for more := true; more; {
		p, err := r.Fetch(0, 1, filter, limit)
		page := p.Datagrams
		if err != nil || len(page) > limit {
			t.Fatalf("a page of %d bytes, %v", len(page), err)
		}
		Replay(page, func(_ time.Time, h *Heard) {
			if h.Terminal.Name != "desk" || h.Source != somewhere || !bytes.Equal(h.Records, bytes.Repeat([]byte{byte(fetched)}, 1000)) {
				t.Fatalf("datagram %d is %.20v from %s", fetched, h.Records, h.Terminal.Name)
			}
			fetched++
		})
		more, missed = len(page) > 0, missed+int(p.Missed)
	}
	if fetched+missed != count+1 || fetched == 0 || fetched*1000 > recordingBytes {
		t.Errorf("%d fetched and %d missed, of %d", fetched, missed, count+1)
	}
}

func TestRecordingsAreFewAndEndWithTheirTaps(t *testing.T) {
	var r Recorder
	for tap := range uint64(maxRecordings + 1) {
		if _, err := r.Fetch(0, tap, Filter{}, 1000); (err != nil) != (tap == maxRecordings) {
			t.Fatalf("tap %d: %v", tap, err)
		}
	}
	r.End(0)
	if _, err := r.Fetch(0, maxRecordings, Filter{}, 1000); err != nil {
		t.Errorf("after a tap has ended: %v", err)
	}
	r.EndTurn(mono.Time(recordFor+1), somewhere, nil)
	if r.Active() {
		t.Error("a recording outlives its tap")
	}
}
