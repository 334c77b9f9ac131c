package load

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"time"
)

// A body says what it should be, so nothing is remembered per request:
//
//	stream (20 bits), number (44) | intended send time (48), hash of all that (16) | filler
//
// The filler is random bytes, from an offset that the hash picks.
const (
	// MinSize is the smallest body.
	MinSize = 16

	numberBits = 44
	hashBits   = 16
	offsetMask = 0xff
)

func newFiller(size int) []byte {
	filler := make([]byte, size-MinSize+offsetMask)
	_, _ = rand.Read(filler) // It never fails.
	return filler
}

// An audit writes one stream's bodies and checks that each comes back once.
type audit struct {
	stream  int
	filler  []byte
	ordered bool

	next  uint64          // Every number below has come back.
	early map[uint64]bool // These numbers above next have come back too.
}

func (a *audit) write(body []byte, number uint64, due time.Duration) {
	tag := uint64(a.stream)<<numberBits | number
	h := hash(tag, due)
	binary.LittleEndian.PutUint64(body, tag)
	binary.LittleEndian.PutUint64(body[8:], uint64(due)<<hashBits|h)
	copy(body[MinSize:], a.fillerFor(h))
}

// check returns the time at which the reply's request was due.
func (a *audit) check(reply []byte) (time.Duration, error) {
	if len(reply) < MinSize {
		return 0, fmt.Errorf("stream %d: a reply of %d bytes", a.stream, len(reply))
	}
	tag, stamp := binary.LittleEndian.Uint64(reply), binary.LittleEndian.Uint64(reply[8:])
	number, due := tag&(1<<numberBits-1), time.Duration(stamp>>hashBits)
	h := hash(tag, due)
	switch {
	case h != stamp&(1<<hashBits-1) || !bytes.Equal(reply[MinSize:], a.fillerFor(h)):
		return 0, fmt.Errorf("stream %d: a reply differs from its request", a.stream)
	case tag>>numberBits != uint64(a.stream):
		return 0, fmt.Errorf("stream %d: a reply for stream %d", a.stream, tag>>numberBits)
	case number == a.next:
		a.next++
		for len(a.early) > 0 && a.early[a.next] {
			delete(a.early, a.next)
			a.next++
		}
	case number < a.next || a.early[number]:
		return 0, fmt.Errorf("stream %d: reply %d came twice", a.stream, number)
	case a.ordered:
		return 0, fmt.Errorf("stream %d: reply %d came before %d", a.stream, number, a.next)
	default:
		if a.early == nil {
			a.early = map[uint64]bool{}
		}
		a.early[number] = true
	}
	return due, nil
}

func (a *audit) fillerFor(hash uint64) []byte {
	return a.filler[hash&offsetMask:][:len(a.filler)-offsetMask]
}

func hash(tag uint64, due time.Duration) uint64 {
	const odd = 0x9e3779b97f4a7c15
	return (tag*odd + uint64(due)) * odd >> (64 - hashBits)
}
