package idempotency

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"github.com/understudy-ha/understudy/internal/wire"
)

// Requests share keys only within a scope. A terminal with an issued key has the scope of
// its name, and the holders of the data key share the empty one.

// A scopeKind says which of its terminal's two scopes a key is in. Its values are stored in facts.
type scopeKind uint8

const (
	eitherScope scopeKind = iota // It was not stored.
	sharedScope
	ownScope
	scopeKinds
)

func kindOf(scope string) scopeKind {
	if scope == "" {
		return sharedScope
	}
	return ownScope
}

func keyID(scope string, key []byte) KeyID {
	var buf [2 + wire.MaxName + wire.MaxKey]byte
	sum := sha256.Sum256(append(wire.AppendBytes(buf[:0], scope), key...))
	return KeyID(sum[:])
}

// Describe returns the table's view of q, in the given scope.
func Describe(scope, terminal string, stream wire.StreamID, seq wire.Seq, q *wire.Request) Request {
	var buf [len(stream) + 8]byte
	id := xxhash.Sum64(binary.BigEndian.AppendUint64(append(buf[:0], stream[:]...), uint64(seq)))
	return Request{ID: RequestID(id), Key: keyID(scope, q.Key), Fingerprint: q.Fingerprint, Terminal: terminal, scope: kindOf(scope), retried: q.Retried}
}

// Resolve is Describe in the scope that q belongs to, which it also returns. That is the
// terminal's present one, unless the terminal used the key before it moved from the data
// key to its own, or back. A retry stays in the scope of its first attempt, even one that
// freed the key, because a server that deduplicates may know it there.
func (t *Table) Resolve(scope, terminal string, stream wire.StreamID, seq wire.Seq, q *wire.Request) (Request, string) {
	r := Describe(scope, terminal, stream, seq, q)
	o := t.owners.Get(terminal)
	// Few terminals have ever moved, and each look-up misses the cache.
	if o == nil || o.byScope[r.scope] == o.count || t.usedBy(o, r.Key) {
		return r, scope
	}
	other := ""
	if scope == "" {
		other = terminal
	}
	if earlier := keyID(other, q.Key); t.usedBy(o, earlier) {
		r.Key, r.scope, scope = earlier, kindOf(other), other
	}
	return r, scope
}

func (t *Table) usedBy(o *owner, key KeyID) bool {
	for p := t.index[key.hash()]; p != 0; p = t.records.at(p).next {
		if rec := t.records.at(p); rec.key == key && rec.owner == o {
			return true
		}
	}
	return o.freed[key.hash()] > 0
}

// freedAny reports whether the terminal may have a freed attempt under the key.
func (t *Table) freedAny(terminal string, key KeyID) bool {
	o := t.owners.Get(terminal)
	return o != nil && o.freed[key.hash()] > 0
}

// countFreed follows the freed attempts, which the index does not list under their keys.
func (rec *record) countFreed(by int) {
	if rec.state != freed {
		return
	}
	o, hash := rec.owner, rec.key.hash()
	if o.freed == nil {
		o.freed = map[uint64]int{}
	}
	o.freed[hash] += by
	if o.freed[hash] == 0 {
		delete(o.freed, hash)
	}
}
