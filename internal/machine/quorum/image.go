package quorum

import (
	"bufio"
	"fmt"
	"io"
	"math"

	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/machine/replica"
	"github.com/understudy-ha/understudy/internal/snapfile"
)

// imageSpans is the least log between two images, in multiples of Machine.span.
const imageSpans = 8

// An image is a snapshot of the replica. It may be large, so it lies in a file of its own,
// and is no part of Raft's snapshots. Each node takes its own as the log grows, and keeps
// the log from its newest on. A node whose log begins after that fetches one (fetch.go).
type images struct {
	store *snapfile.Store
	image snapfile.Info // This is the newest on disk.

	loading bool
	saving  bool
	// An image is written only once this node's log is synced up to it. Otherwise it could
	// outlive entries that every node has lost.
	unwritten  func(io.Writer) error
	awaitBatch journal.Number
	takenAt    uint64 // The last image was taken, or loaded, after this entry.
	stagger    int    // The next is so many sixteenths late, so that the nodes do not write theirs together.
	saveError  string

	fetch
	failures   map[*peer]int // It counts the times that each lender was silent, or its image arrived damaged.
	distrusted uint64        // The newest image that could not be fetched has this index.
	lending
}

func (r *replay) keptThrough() uint64 { return r.image.Index }

func (r *replay) start() (err error) {
	r.handler.start()
	if r.m.log.hard.term == 0 { // Any image is left over from another log.
		return r.store.RemoveBefore(math.MaxUint64)
	}
	r.image, err = r.store.Newest()
	return err
}

// needsImage returns the entry that an image must reach for the replica to go on, if none does.
func (r *replay) needsImage() uint64 {
	if base := r.m.log.base.index; base > max(r.last, r.image.Index, foundedAt) {
		return base
	}
	return 0
}

// tendImages starts the jobs that have become possible.
func (r *replay) tendImages() {
	m := r.m
	if r.unwritten != nil && m.log.synced.batch >= r.awaitBatch {
		r.write()
	}
	switch {
	case r.loading, r.saving: // The service is not restored while it writes a snapshot.
	case r.image.Index > r.last && r.image.Index >= m.log.base.index:
		r.load()
	case r.replica == nil && m.log.base.index == foundedAt:
		r.adopt(replica.New(r.opts), foundedAt)
	}
}

func (r *replay) load() {
	image := r.image
	var restored *replica.Replica
	r.replica, r.last, r.loading = nil, 0, true
	r.m.addJob(func() error {
		return r.store.Load(image, func(from *bufio.Reader) (err error) {
			restored, err = replica.Restore(from, r.opts)
			return err
		})
	}, func(err error) {
		r.loading = false
		if err != nil {
			r.m.err = fmt.Errorf("cannot restore the replicated state: %w; if the other nodes are well, delete that file and this node will copy theirs", err)
			return
		}
		r.takenAt = image.Index
		r.adopt(restored, image.Index)
	})
}

// saveIfDue is called between two entries. The log between two images is at least as large
// as one, which bounds both their cost and the time to restart.
func (r *replay) saveIfDue() {
	m := r.m
	if r.saving || r.isLending() {
		return
	}
	grown := m.log.end(r.last) - m.log.end(max(r.takenAt, m.log.base.index))
	if least := max(imageSpans*m.span, int(r.image.Size)); grown > least+least/16*r.stagger {
		r.take()
	}
}

// saveIfAsked takes an image for a node that needs one, if the one on disk is too old for it.
func (r *replay) saveIfAsked(needed uint64) {
	if needed > r.image.Index && needed <= r.last && r.entry == nil && !r.saving && r.takenAt < r.last && r.last >= r.m.log.base.index {
		r.take()
	}
}

func (r *replay) take() {
	r.saving, r.takenAt, r.stagger = true, r.last, r.m.Rand.IntN(8)
	r.unwritten, r.awaitBatch = r.replica.Snapshot(), r.m.log.awaitAll()
}

// write leaves a node that cannot save its image running, with a log that grows. The fault
// may be the service's, and then every node would stop.
func (r *replay) write() {
	index, content := r.takenAt, r.unwritten
	var saved snapfile.Info
	r.unwritten = nil
	r.m.addJob(func() (err error) {
		saved, err = r.store.Save(index, content)
		return err
	}, func(err error) {
		r.saving, r.saveError = false, ""
		if err != nil {
			r.saveError = err.Error()
			return
		}
		r.m.counts.Saved++
		r.noteImage(saved)
	})
}

func (r *replay) noteImage(i snapfile.Info) {
	if i.Index > r.image.Index {
		r.image = i
	}
}
