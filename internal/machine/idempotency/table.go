// Package idempotency is the table of idempotency keys: for each key, the attempts
// that were made under it and what became of them.
//
// An attempt is started, and then either settled with an outcome or freed. Each of
// those steps is a fact, so two tables can be merged in any order. A key is free
// only while all its known attempts are.
package idempotency

import (
	"cmp"
	"math/rand/v2"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/machine/facts"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A KeyID is the hash of a key and its scope. The table holds no key itself.
type KeyID [16]byte

// A RequestID names one request of one stream.
type RequestID uint64

// An attemptID is random for an attempt that a table started. For one that another
// process may have made unseen, it is the RequestID.
type attemptID uint64

// A Request is a request with an idempotency key, as the table knows it.
type Request struct {
	ID          RequestID
	Key         KeyID
	Fingerprint wire.Fingerprint
	Terminal    string // It is charged for the memory.
	scope       scopeKind
	retried     bool // An operator wants it run although its outcome is unknown.
}

// An Attempt is one run of a request that this table has started.
type Attempt struct {
	request Request
	id      attemptID
}

// Use is what the table knows of a key. A later value overrides an earlier one.
type Use uint8

// These are the uses of a key.
const (
	Free     Use = iota
	Conflict     // It has been used for other content.
	Doubtful     // Another process, or an earlier one, may have run it, and left no outcome.
	Unknown      // It has an outcome, which is unknown.
	Running      // An attempt of this table's has yet to end.
	Replied      // It has a reply.
)

// A Table holds the keys of one upstream or node.
type Table struct {
	// Record is told of each fact that the table learns first hand.
	Record facts.Recorder
	// OnMerge is told of the request that each merged fact is about, if it names one.
	OnMerge func(RequestID)

	rand     *rand.Rand
	records  slab
	index    map[uint64]place // Records whose hashes are alike form a chain.
	owners   container.Table[string, owner]
	fact     []byte
	terminal string // The last merged fact was about this one.
	retention
}

// New returns an empty table that keeps within limit bytes.
func New(limit int, rnd *rand.Rand) *Table {
	return &Table{
		Record: func(mono.Time, []byte) {}, OnMerge: func(RequestID) {},
		rand: rnd, index: map[uint64]place{}, retention: retention{limit: limit},
	}
}

const (
	replyGone    = "it ran under this idempotency key before, but its reply is no longer kept (limits.idempotency_bytes)"
	mixedContent = "it may have run before, and its idempotency key has also been used for a request with other content"
)

// Look returns how r's key has been used by other requests, and for Unknown and
// Replied the outcome's body.
func (t *Table) Look(r Request) (use Use, body string) {
	var conflicts, taken bool // Other content may have run under the key, or surely has.
	for p := t.index[r.Key.hash()]; p != 0; p = t.records.at(p).next {
		rec := t.records.at(p)
		if rec.key != r.Key || rec.state == freed || rec.attempt == attemptID(r.ID) {
			continue
		}
		found, outcome := rec.use(r)
		conflicts = conflicts || found == Conflict
		taken = taken || found == Conflict && rec.state == replied
		if found > use {
			use, body = found, outcome
		}
	}
	// A doubt may let a request run again, but never beside other content under its key.
	switch {
	case use == Doubtful && taken:
		return Conflict, ""
	case use == Doubtful && conflicts:
		return Unknown, mixedContent
	}
	return use, body
}

func (rec *record) use(r Request) (use Use, body string) {
	switch {
	case rec.fingerprint != r.Fingerprint:
		return Conflict, ""
	case rec.running:
		return Running, ""
	case rec.state == started, rec.state == unknown && r.retried:
		return Doubtful, ""
	case rec.state == replied && rec.bodyKept:
		return Replied, rec.body
	case rec.state == replied:
		return Unknown, replyGone
	}
	return Unknown, cmp.Or(rec.body, "the outcome under this idempotency key is unknown")
}

// Start notes that r is about to run. The attempt must end with Settle or Free.
func (t *Table) Start(now mono.Time, r Request) Attempt {
	a := Attempt{r, attemptID(t.rand.Uint64())}
	t.learn(now, a, record{state: started, running: true})
	return a
}

// Settle stores the outcome of an attempt that ran, or may have.
func (t *Table) Settle(now mono.Time, a Attempt, kind wire.AnswerKind, body []byte) {
	state := unknown
	if kind == wire.Replied {
		state = replied
	}
	t.learn(now, a, record{state: state, body: string(body), bodyKept: true})
}

// Free ends an attempt that need not keep a repeat from running.
func (t *Table) Free(now mono.Time, a Attempt) { t.learn(now, a, record{state: freed}) }

// Doubt notes that another process, or an earlier one, may have run r.
func (t *Table) Doubt(now mono.Time, r Request) {
	t.learn(now, Attempt{r, attemptID(r.ID)}, record{state: started})
}

// Skip tells the other node that r was answered without an attempt.
func (t *Table) Skip(now mono.Time, r RequestID) {
	t.fact = appendFactHead(t.fact[:0], skipped, r)
	t.Record(now, t.fact)
}

func (t *Table) learn(now mono.Time, a Attempt, rec record) {
	rec.key, rec.attempt, rec.fingerprint, rec.at = a.request.Key, a.id, a.request.Fingerprint, secondOf(now)
	rec.scope = a.request.scope
	if t.merge(&rec, a.request.Terminal) {
		t.fact = rec.appendFact(t.fact[:0], now, a.request.ID, a.request.Terminal)
		t.Record(now, t.fact)
	}
}

// merge reports whether rec was news. Only a started attempt can change, so the
// order in which an attempt's facts come makes no difference.
func (t *Table) merge(rec *record, terminal string) bool {
	p := t.find(rec.key.hash(), rec)
	if p == 0 && t.freedAny(terminal, rec.key) {
		p = t.find(rec.freedHash(), rec)
	}
	switch {
	case p == 0:
		t.add(rec, terminal)
	case t.records.at(p).state == started && rec.state != started:
		t.end(p, rec)
	default:
		return false
	}
	t.shrink()
	return true
}

func (t *Table) find(hash uint64, like *record) place {
	p := t.index[hash]
	for p != 0 && (t.records.at(p).key != like.key || t.records.at(p).attempt != like.attempt) {
		p = t.records.at(p).next
	}
	return p
}

func (t *Table) add(rec *record, terminal string) {
	p := t.records.add(*rec)
	t.records.at(p).owner = t.ownerOf(terminal)
	t.records.at(p).owner.byScope[rec.scope]++
	t.link(p)
	t.charge(p)
}

// end moves a started attempt to its final state. It keeps the time of its start.
func (t *Table) end(p place, to *record) {
	rec := t.records.at(p)
	if to.state == freed { // It is indexed elsewhere from now on.
		t.unlink(p)
		rec.state = freed
		t.link(p)
	}
	rec.state, rec.running, rec.body, rec.bodyKept = to.state, false, to.body, to.bodyKept
	t.charge(p)
}

func (t *Table) link(p place) {
	rec := t.records.at(p)
	rec.countFreed(1)
	rec.next = t.index[rec.hash()]
	t.index[rec.hash()] = p
}

func (t *Table) unlink(p place) {
	rec := t.records.at(p)
	rec.countFreed(-1)
	switch first := t.index[rec.hash()]; {
	case first != p:
		before := t.records.at(first)
		for before.next != p {
			before = t.records.at(before.next)
		}
		before.next = rec.next
	case rec.next == 0:
		delete(t.index, rec.hash())
	default:
		t.index[rec.hash()] = rec.next
	}
}
