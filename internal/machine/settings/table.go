package settings

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/crc32"
)

const (
	buckets     = 256
	pageBuckets = 32 // So many sums fit in a record.
)

// A slot holds one key. Always: live is not after newest.
type slot struct {
	newest Version // It is in the journal, though perhaps not yet durable.
	live   Version // It is durable and shown, or zero until a version is.
}

func (s *slot) isLive() bool { return s.live.Stamp != Stamp{} }

// A table holds every key, in buckets whose sums members compare.
type table struct {
	slots   map[string]*slot
	buckets [buckets][]*slot // A bucket is only appended to, so a cursor stays valid.
	sums    [buckets]uint64
	digest  digest
	counts  [kindCount]int
	view    view
}

func bucketOf(key string) uint32 { return crc32.ChecksumIEEE([]byte(key)) % buckets }

// isNew reports whether v outranks what the table has for its key.
func (t *table) isNew(v Version) bool {
	s := t.slots[v.Key]
	return s == nil || v.Stamp.After(s.newest.Stamp)
}

// put records a version for which isNew holds.
func (t *table) put(v Version) {
	s := t.slots[v.Key]
	if s == nil {
		s = new(slot)
		b := bucketOf(v.Key)
		t.slots[v.Key], t.buckets[b] = s, append(t.buckets[b], s)
		t.counts[kindOf(v.Key)]++
	}
	s.newest = v
	t.view.apply(v) // A halt must not wait for this member's disk.
}

// show makes a version live that was put earlier.
func (t *table) show(v Version) {
	s := t.slots[v.Key]
	change := fingerprint(s.live.Stamp) ^ fingerprint(v.Stamp)
	t.sums[bucketOf(v.Key)] ^= change
	t.digest ^= digest(change)
	s.live = v
}

// fingerprint stands for a version in a sum. Stamps are unique, but too alike
// to be summed as they are.
func fingerprint(s Stamp) uint64 {
	if s == (Stamp{}) {
		return 0
	}
	sum := sha256.Sum256(s.appendTo(make([]byte, 0, 16)))
	return binary.BigEndian.Uint64(sum[:])
}
