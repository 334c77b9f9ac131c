package wiretap

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	maxRecordings  = 4
	recordingBytes = 4 << 20
	// recordFor is how long a recording goes on after its tap last asked.
	recordFor = 3 * time.Second
)

// A Recorder keeps copies of a node's datagrams for taps that cannot overhear them.
// What a tap is too slow to fetch is counted and not copied, so the node never waits.
// The zero value records nothing.
type Recorder struct {
	recordings []*recording
	encoded    []byte
}

// A Filter says which datagrams a tap wants.
type Filter struct {
	Groups   []wire.Audience
	Terminal string // If it is set, other terminals' requests and responses are left out.
}

type recording struct {
	Filter
	tap    uint64
	until  mono.Time
	copies []byte // Each is behind its length.
	missed uint64
	pages  uint64
}

// A Page is the oldest copies of a recording.
type Page struct {
	Number    uint64 // A recording's pages count from 1.
	Datagrams []byte
	Missed    uint64 // So many found no room since the last page.
}

// Active reports whether any tap is asking.
func (r *Recorder) Active() bool { return len(r.recordings) > 0 }

// Received takes a datagram that has been opened.
func (r *Recorder) Received(d *wire.Datagram) {
	r.record(d.Audience, d.Source, d.Terminal.Name, d.Records)
}

// EndTurn takes the responses that a turn has left in the outbox, if they are wanted,
// and ends the recordings whose taps have gone.
func (r *Recorder) EndTurn(now mono.Time, self netip.AddrPort, responses []wire.Packet) {
	for i := range responses {
		r.record(wire.Responses, self, responses[i].Terminal.Name, responses[i].Records)
	}
	r.recordings = slices.DeleteFunc(r.recordings, func(c *recording) bool { return now > c.until })
}

func (r *Recorder) record(group wire.Audience, from netip.AddrPort, terminal string, records []byte) {
	for _, c := range r.recordings {
		switch {
		case !slices.Contains(c.Groups, group), c.Terminal != "" && terminal != "" && terminal != c.Terminal:
		case len(c.copies)+len(records) > recordingBytes:
			c.missed++
		default:
			b := wire.AppendUvarint(append(r.encoded[:0], byte(group)), uint64(time.Now().UnixMicro()))
			r.encoded = append(wire.AppendBytes(wire.AppendAddrPort(b, from), terminal), records...)
			c.copies = wire.AppendBytes(c.copies, r.encoded)
		}
	}
}

// End ends a tap's recording.
func (r *Recorder) End(tap uint64) {
	r.recordings = slices.DeleteFunc(r.recordings, func(c *recording) bool { return c.tap == tap })
}

// Fetch starts or prolongs a tap's recording, and returns its next page, of limit bytes at most.
func (r *Recorder) Fetch(now mono.Time, tap uint64, f Filter, limit int) (Page, error) {
	i := slices.IndexFunc(r.recordings, func(c *recording) bool { return c.tap == tap })
	if i < 0 && len(r.recordings) == maxRecordings {
		return Page{}, fmt.Errorf("%d taps are running, which is the limit: stop one", maxRecordings)
	}
	if i < 0 {
		i = len(r.recordings)
		r.recordings = append(r.recordings, &recording{Filter: f, tap: tap})
	}
	c := r.recordings[i]
	var page []byte
	for in := wire.Read(c.copies); in.Len() > 0; {
		in.Bytes(math.MaxInt32)
		size := len(c.copies) - in.Len()
		if size > limit {
			c.missed++ // No page could hold it.
		} else if len(page)+size <= limit {
			page = append(page, c.copies[:size]...)
		} else {
			break
		}
		c.copies = c.copies[size:]
	}
	missed := c.missed
	c.until, c.missed, c.pages = now.Add(recordFor), 0, c.pages+1
	return Page{c.pages, page, missed}, nil
}

// Replay passes on each datagram of a page, with the time on the node's clock.
func Replay(page []byte, each func(at time.Time, h *Heard)) {
	for in := wire.Read(page); in.Len() > 0; {
		b := in.Bytes(len(page))
		r := wire.Read(b)
		h := Heard{Group: wire.Audience(r.Byte()), Verdict: seal.Opened}
		at := time.UnixMicro(int64(r.Uvarint()))
		h.Source, h.Terminal.Name = r.AddrPort(), string(r.Bytes(wire.MaxName))
		if !r.OK() {
			return
		}
		h.Records = b[len(b)-r.Len():]
		each(at, &h)
	}
}
