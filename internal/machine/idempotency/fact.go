package idempotency

import (
	"encoding/binary"
	"iter"
	"math"

	"github.com/understudy-ha/understudy/internal/machine/facts"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A fact carries its age, not its time, so the nodes' clocks need not agree.
// format.go has the format.

func appendFactHead(b []byte, s state, request RequestID) []byte {
	return binary.BigEndian.AppendUint64(append(b, byte(facts.KindKey), byte(s)), uint64(request))
}

func appendAge(b []byte, now mono.Time, at second) []byte {
	return wire.AppendUvarint(b, int(max(secondOf(now)-at, 0)))
}

func readAge(r *wire.Reader, encoded mono.Time) second {
	return secondOf(encoded) - second(r.UpTo(math.MaxInt32/2))
}

func (rec *record) appendFact(b []byte, now mono.Time, request RequestID, terminal string) []byte {
	b = append(appendFactHead(b, rec.state, request), rec.key[:]...)
	b = binary.BigEndian.AppendUint64(b, uint64(rec.attempt))
	b = binary.BigEndian.AppendUint64(b, uint64(rec.fingerprint))
	b = appendAge(b, now, rec.at)
	flags := byte(rec.scope) << 1
	if rec.bodyKept {
		flags |= 1
	}
	return append(append(wire.AppendBytes(b, terminal), flags), rec.body...)
}

// Kind implements facts.Set.
func (t *Table) Kind() facts.Kind { return facts.KindKey }

// Merge implements facts.Set.
func (t *Table) Merge(encoded mono.Time, fact []byte) (news, ok bool) {
	r := wire.Read(fact[1:])
	rec := record{state: state(r.Byte())}
	t.OnMerge(RequestID(r.Uint64()))
	if rec.state == skipped {
		return false, r.OK()
	}
	if rec.state == evicted {
		at := readAge(&r, encoded)
		return r.OK() && t.noteLost(at), r.OK()
	}
	r.Fill(rec.key[:])
	rec.attempt, rec.fingerprint = attemptID(r.Uint64()), wire.Fingerprint(r.Uint64())
	rec.at = readAge(&r, encoded)
	if name := r.Bytes(wire.MaxName); string(name) != t.terminal {
		t.terminal = string(name)
	}
	flags := r.Byte()
	rec.bodyKept, rec.scope, rec.body = flags&1 != 0, scopeKind(flags>>1), string(r.Rest())
	if !r.OK() || rec.scope >= scopeKinds || rec.state > freed || len(rec.body) > wire.MaxBody {
		return false, false
	}
	return !t.expired(rec.at) && t.merge(&rec, t.terminal), true
}

// Walk implements facts.Set.
func (t *Table) Walk(now mono.Time, from int, each func(fact []byte)) (next int) {
	p := place(from + 1)
	if p > t.records.last {
		// A table that is built from these facts must not claim a longer horizon than ours.
		if t.anyLost && !t.expired(t.lost) {
			t.fact = appendAge(appendFactHead(t.fact[:0], evicted, 0), now, t.lost)
			each(t.fact)
		}
		return 0
	}
	if rec := t.records.at(p); rec.state != skipped {
		t.fact = rec.appendFact(t.fact[:0], now, 0, rec.owner.terminal)
		each(t.fact)
	}
	return from + 1
}

// Snapshot returns the facts that the table has now. Any goroutine may read them later.
func (t *Table) Snapshot(now mono.Time) iter.Seq[[]byte] {
	frozen := &Table{records: t.records.snapshot(), retention: t.retention}
	return func(yield func([]byte) bool) {
		wanted := true
		each := func(fact []byte) { wanted = yield(fact) }
		for next := frozen.Walk(now, 0, each); next != 0 && wanted; {
			next = frozen.Walk(now, next, each)
		}
	}
}

// AppendTo encodes r, for a journal.
func (r Request) AppendTo(b []byte) []byte {
	b = append(binary.BigEndian.AppendUint64(b, uint64(r.ID)), r.Key[:]...)
	return binary.BigEndian.AppendUint64(b, uint64(r.Fingerprint))
}

// ReadRequest reads what AppendTo wrote for a request of the given terminal.
func ReadRequest(in *wire.Reader, terminal string) Request {
	r := Request{ID: RequestID(in.Uint64()), Terminal: terminal}
	in.Fill(r.Key[:])
	r.Fingerprint = wire.Fingerprint(in.Uint64())
	return r
}
