package settings

import (
	"encoding/binary"
	"math"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/understudy-ha/understudy/internal/wire"
)

// These are the kinds of record.
const (
	recordQuery   = wire.KindSettings + iota // A query asks for a member's clock.
	recordAnswer                             // An answer gives that clock.
	recordPropose                            // A proposal offers a version for staging.
	recordEcho                               // A Stamp says that the sender has staged that version.
	recordLive                               // A Version is live at the sender, which asks to hear when it is at the receiver.
	recordDigest                             // Eight bytes sum up the sender's live versions.
	recordPull                               // A pull asks for the versions that differ.
	recordRepair                             // A Version is live at the sender.
	recordPulled                             // A pulled record ends the answer to a pull.
)

// Owns reports whether records of a kind are for [Store.Receive].
func Owns(k wire.Kind) bool { return wire.KindSettings <= k && k <= wire.KindSettingsLast }

// maxClock is beyond any wall clock that stamps a write, by more steps than
// there can be writes, and leaves as much room again before an overflow.
const (
	maxWall  = 1 << 62 // This falls in the year 2116.
	maxClock = maxWall + 1<<61
)

// A query pairs an answer with its question, across restarts too.
type query struct{ run, n uint64 }

func (q query) appendTo(b []byte) []byte {
	return wire.AppendUvarint(binary.BigEndian.AppendUint64(b, q.run), q.n)
}

func readQuery(r *wire.Reader) query { return query{r.Uint64(), r.Uvarint()} }

type answer struct {
	query
	clock int64
}

func (a answer) appendTo(b []byte) []byte { return appendClock(a.query.appendTo(b), a.clock) }

func readAnswer(r *wire.Reader) answer { return answer{readQuery(r), readClock(r)} }

func appendClock(b []byte, clock int64) []byte {
	return binary.BigEndian.AppendUint64(b, uint64(clock))
}

func readClock(r *wire.Reader) int64 {
	clock := r.Uint64()
	if clock > maxClock {
		r.Fail()
	}
	return int64(clock)
}

func (s Stamp) appendTo(b []byte) []byte {
	return binary.BigEndian.AppendUint64(appendClock(b, s.Clock), s.Run)
}

func readStamp(r *wire.Reader) Stamp {
	s := Stamp{readClock(r), r.Uint64()}
	if s.Clock == 0 {
		r.Fail()
	}
	return s
}

func (v Version) appendTo(b []byte) []byte {
	b = wire.AppendBytes(v.Stamp.appendTo(b), v.Via)
	b = wire.AppendBytes(b, v.Key)
	return wire.AppendBytes(wire.AppendBool(b, v.Deleted), v.Value)
}

func readVersion(r *wire.Reader) Version {
	v := Version{
		Stamp: readStamp(r), Via: readText(r, wire.MaxName),
		Key: readText(r, maxKey), Deleted: r.Bool(), Value: readText(r, MaxValue),
	}
	if v.Key == "" || (v.Deleted && v.Value != "") {
		r.Fail()
	}
	return v
}

// readText is laxer than checkText, whose verdict changes as Unicode grows:
// members of different releases must accept the same versions.
func readText(r *wire.Reader, limit int) string {
	text := string(r.Bytes(limit))
	if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		r.Fail()
	}
	return text
}

type proposal struct {
	Version
	lifetime time.Duration // The write has this long left.
}

func (p proposal) appendTo(b []byte) []byte {
	return wire.AppendUvarint(p.Version.appendTo(b), p.lifetime)
}

func readProposal(r *wire.Reader) proposal {
	return proposal{readVersion(r), time.Duration(min(r.Uvarint(), math.MaxInt64))}
}

// A cursor is a place in a member's table.
type cursor struct{ bucket, index int }

func (c cursor) appendTo(b []byte) []byte {
	return wire.AppendUvarint(wire.AppendUvarint(b, c.bucket), c.index)
}

func readCursor(r *wire.Reader, lastBucket int) cursor {
	return cursor{r.UpTo(lastBucket), r.UpTo(math.MaxInt32)}
}

// A pull asks one member for its versions from a cursor on, in the buckets of
// that page whose sums differ.
type pull struct {
	query
	member string
	from   cursor
	sums   [pageBuckets]uint64
}

func (p pull) appendTo(b []byte) []byte {
	b = p.from.appendTo(wire.AppendBytes(p.query.appendTo(b), p.member))
	for _, sum := range p.sums {
		b = binary.BigEndian.AppendUint64(b, sum)
	}
	return b
}

func readPull(r *wire.Reader) pull {
	p := pull{query: readQuery(r), member: readText(r, wire.MaxName), from: readCursor(r, buckets-1)}
	for i := range p.sums {
		p.sums[i] = r.Uint64()
	}
	return p
}

// pulled follows the repairs that answer a pull, and says where to go on.
type pulled struct {
	query
	next cursor
}

func (p pulled) appendTo(b []byte) []byte { return p.next.appendTo(p.query.appendTo(b)) }

func readPulled(r *wire.Reader) pulled { return pulled{readQuery(r), readCursor(r, buckets)} }

type digest uint64

func (d digest) appendTo(b []byte) []byte { return binary.BigEndian.AppendUint64(b, uint64(d)) }

func readDigest(r *wire.Reader) digest { return digest(r.Uint64()) }

func send[R interface{ appendTo([]byte) []byte }](out *Output, k wire.Kind, record R) {
	out.Outbox.Add(wire.Route{Audience: wire.Control}, k, record.appendTo(out.Outbox.Scratch()))
}

// decode passes a record to handle, if it is well formed.
func decode[R any](body []byte, read func(*wire.Reader) R, handle func(R)) bool {
	r := wire.Read(body)
	record := read(&r)
	if r.OK() {
		handle(record)
	}
	return r.OK()
}
