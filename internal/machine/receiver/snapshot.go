package receiver

import (
	"iter"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/share"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A replica's snapshot is a checkpoint of the upstream's journal, with these entries around it.
const (
	entryReplica  = 32 // It comes first, and has the journal's version, the time, the limits and the digest.
	entryShares   = 33 // It follows the checkpoint.
	entryRequests = 34 // It has a stream's requests that have yet to start.
	entryKeyFact  = 35
)

// Snapshot returns the replica as it is now, as entries that any goroutine may read later.
// Each is valid until the next. It copies the streams at once, and the keys only as they change.
func (r *Replica) Snapshot() iter.Seq[[]byte] {
	m, b := r.m, &r.m.Batch
	head := wire.AppendUvarint(append(b.Begin(), entryReplica), JournalOptions.Version)
	head = wire.AppendUvarint(wire.AppendUvarint(head, max(m.opts.Origin.UnixNano(), 0)), m.now)
	head = wire.AppendUvarint(wire.AppendUvarint(r.limits.AppendTo(head), r.attempts), r.digest)
	head = wire.AppendBool(head, m.opts.Origin.IsZero())
	if id := m.clock.Read(0).Clock; id != 0 {
		head = wire.AppendUvarint(head, id)
	}
	b.End(head)
	m.writeState(func(s *Stream) wire.Seq { return s.started })
	b.End(r.unread.AppendTo(m.nameLimit.AppendTo(append(b.Begin(), entryShares))))
	for s := range m.streams.All() {
		if s.started == s.requests.Have() {
			continue
		}
		entry := append(append(b.Begin(), entryRequests), s.header.Stream[:]...)
		for seq := s.started + 1; seq <= s.requests.Have(); seq++ {
			entry = wire.AppendBytes(entry, s.requests.Item(seq))
		}
		b.End(entry)
	}
	streams, keys := b.Cut(), m.keys.Snapshot(m.now)
	return func(yield func([]byte) bool) {
		for entry := range streams.Entries() {
			if !yield(entry) {
				return
			}
		}
		entry := []byte{entryKeyFact}
		for fact := range keys {
			entry = append(entry[:1], fact...)
			if !yield(entry) {
				return
			}
		}
	}
}

// Restored reports whether Restore has had the whole checkpoint.
func (r *Replica) Restored() bool { return r.m.restoring == nil }

// Restore takes the entries of a snapshot, in order, into a new replica.
func (r *Replica) Restore(entry []byte) error {
	m, in := r.m, wire.Read(entry)
	kind := in.Byte()
	if followsShares := kind == entryRequests || kind == entryKeyFact; followsShares != r.Restored() {
		return errEntry
	}
	switch kind {
	case entryReplica:
		r.version = uint16(in.UpTo(int(JournalOptions.Version)))
		origin, now := time.Unix(0, int64(in.Uvarint())).UTC(), mono.Time(in.Uvarint())
		r.SetLimits(ReadLimits(&in))
		r.attempts, r.digest = counter(in.Uvarint()), Digest(in.Uvarint())
		timeless, id := in.Bool(), wire.ClockID(0)
		if in.Len() > 0 {
			id = wire.ClockID(in.Uvarint())
		}
		if !timeless {
			r.SetTime(id, origin)
			m.now = now
		}
	case entryShares:
		m.Restored()
		m.Ended = container.FIFO[*Stream]{} // Every end had been dealt with.
		m.nameLimit, r.unread = share.Read(&in), share.Read(&in)
		for _, s := range slices.AppendSeq(slices.Collect(m.streams.All()), m.names.All()) {
			s.charged = s.answers.Bytes()
		}
	case entryRequests:
		var id wire.StreamID
		in.Fill(id[:])
		s := r.Stream(id)
		if s == nil {
			return errEntry
		}
		for in.Len() > 0 {
			s.requests.Append(nil, in.Bytes(wire.MaxItem))
		}
	case entryKeyFact:
		if in.Len() == 0 {
			return errEntry
		}
		if _, ok := m.keys.Merge(m.now, in.Rest()); !ok {
			return errEntry
		}
	case entryTicket, entryNote, entryProgress, entryStream:
		return m.Restore(journal.Entry{Data: entry, Version: r.version})
	default:
		return errEntry
	}
	if !in.OK() {
		return errEntry
	}
	return nil
}
