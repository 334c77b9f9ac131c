package quorum

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/snapfile"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A node asks another for its image a part at a time, and takes in the log meanwhile. It
// prefers a follower, which leaves the leader's channels to the log.

const (
	// partChunks is the size of a part, in multiples of transport.chunk.
	partChunks = 4
	// partsAhead bounds the parts that are asked for and not yet written.
	partsAhead = 4
	// askAgainAfter is how long a part may take, and how long a lender expects the next request.
	askAgainAfter = time.Second
	// maxUnanswered is how often in a row a lender is asked in vain before another is preferred.
	maxUnanswered = 3
)

// fetch is the asking side.
type fetch struct {
	from   *peer // It is nil unless an image is being fetched.
	wanted snapfile.Info
	// These are offsets in its file.
	asked, arrived, written int64
	parts                   container.FIFO[[]byte]
	writing                 bool
	askAgainAt              mono.Time
	unanswered              int
}

// lending is the other side.
type lending struct {
	asks      container.FIFO[ask]
	reading   bool
	lentUntil mono.Time
}

type ask struct {
	by     *peer
	offset int64
	size   int
}

// isLending reports whether a new image would make another node begin again.
func (r *replay) isLending() bool { return r.m.now < r.lentUntil }

func (r *replay) fetchOnBeat() {
	m := r.m
	for p := range m.peers.All() {
		if r.isFellow(p) {
			r.saveIfAsked(p.replica.needsImage)
		}
	}
	needed := r.needsImage()
	switch {
	case r.writing, r.loading: // A new image would remove the one that is being loaded.
	case needed == 0:
		r.from = nil
	case r.from == nil || !r.isFellow(r.from) || r.from.replica.image != r.wanted || r.wanted.Index < needed:
		r.chooseLender(needed)
	case m.now < r.askAgainAt:
	case r.unanswered == maxUnanswered: // We hear it, but it may not hear us.
		r.noteFailure()
		r.chooseLender(needed)
	default:
		r.unanswered++
		r.asked = r.arrived
		r.askForParts()
	}
}

// noteFailure is for a lender that is silent, or whose image has arrived damaged.
func (r *replay) noteFailure() {
	r.failures[r.from]++
	r.distrusted = max(r.distrusted, r.wanted.Index)
}

// asksForImage returns the entry that the others' images should reach, or zero. It is past any
// that could not be fetched, since that file may be damaged or gone, and its node the only lender.
func (r *replay) asksForImage() uint64 {
	if needed := r.needsImage(); needed != 0 {
		return max(needed, r.distrusted+1)
	}
	return 0
}

// isFellow reports whether p lives, and has the same log.
func (r *replay) isFellow(p *peer) bool {
	return r.m.hears(p) && p.incarnation == r.m.state.incarnation
}

func (r *replay) chooseLender(needed uint64) {
	rank := func(p *peer) int {
		if p.primary {
			return -2*r.failures[p] - 1
		}
		return -2 * r.failures[p]
	}
	r.fetch = fetch{}
	for p := range r.m.peers.All() {
		if r.isFellow(p) && p.replica.image.Index >= needed && (r.from == nil || rank(p) > rank(r.from)) {
			r.from, r.wanted = p, p.replica.image
		}
	}
	if r.from != nil {
		r.askForParts()
	}
}

func (r *replay) askForParts() {
	m := r.m
	size := partChunks * m.chunk
	r.askAgainAt = m.now.Add(askAgainAfter)
	for r.asked < min(r.wanted.Size, r.written+partsAhead*int64(size)) {
		b := wire.AppendUvarint(append(m.encoded[:0], messageAskImage), r.wanted.Index)
		m.encoded = wire.AppendUvarint(wire.AppendUvarint(b, r.asked), size)
		m.queueMessage(r.from, m.encoded)
		r.asked += int64(size)
	}
}

func (r *replay) onAskImage(from *peer, in *wire.Reader) (ok bool) {
	index, offset, size := in.Uvarint(), int64(in.UpTo(math.MaxInt)), in.UpTo(partChunks*chunkBytes)
	if in.OK() && index == r.image.Index && offset < r.image.Size && r.asks.Len() < partsAhead*r.m.peers.Len() {
		r.lentUntil = r.m.now.Add(2 * askAgainAfter)
		r.asks.Push(ask{from, offset, size})
		r.readPart()
	}
	return in.OK()
}

func (r *replay) readPart() {
	if r.reading || r.asks.Len() == 0 {
		return
	}
	m, image, a := r.m, r.image, r.asks.Pop()
	var part []byte
	r.reading = true
	m.addJob(func() (err error) {
		part, err = r.store.ReadPart(image, min(a.offset, image.Size), a.size)
		return err
	}, func(err error) {
		// A newer image may have replaced it, which the asker learns from the next heartbeat.
		if err == nil && m.hears(a.by) && a.by.queuedBytes() < maxQueued {
			b := wire.AppendUvarint(wire.AppendUvarint(append(m.encoded[:0], messageImagePart), image.Index), a.offset)
			m.encoded = append(b, part...)
			m.queueMessage(a.by, m.encoded)
		}
		r.reading = false
		r.readPart()
	})
}

func (r *replay) onImagePart(from *peer, in *wire.Reader) (ok bool) {
	index, offset, part := in.Uvarint(), int64(in.UpTo(math.MaxInt)), in.Rest()
	if in.OK() && from == r.from && index == r.wanted.Index && offset == r.arrived && len(part) > 0 {
		r.arrived, r.unanswered = r.arrived+int64(len(part)), 0
		r.parts.Push(slices.Clone(part))
		r.writePart()
	}
	return in.OK()
}

func (r *replay) writePart() {
	if r.writing || r.parts.Len() == 0 {
		return
	}
	image, offset, part := r.wanted, r.written, r.parts.Pop()
	r.writing = true
	r.m.addJob(func() error { return r.store.Receive(image, offset, part) }, func(err error) {
		r.writing = false
		r.written += int64(len(part))
		switch {
		case errors.Is(err, snapfile.ErrDamaged):
			r.noteFailure()
			r.fetch = fetch{}
		case err != nil:
			r.m.err = fmt.Errorf("cannot store the snapshot that this node is copying: %w", err)
		case r.written >= image.Size:
			r.fetch = fetch{}
			clear(r.failures)
			r.m.counts.Fetched++
			r.noteImage(image)
		default:
			r.askForParts()
			r.writePart()
		}
	})
}
