package replica

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
	"github.com/understudy-ha/understudy/service"
)

var (
	terminals = []string{"ann", "bob", "cy"}
	names     = []string{"north", "south", "east"}
	filler    = make([]byte, wire.MaxBody)
)

// A hasher is a service whose every act follows from all that it has been told.
type hasher struct{ sum uint64 }

func (h *hasher) note(facts string) { h.sum = xxhash.Sum64(fmt.Append(nil, h.sum, facts)) }

func (h *hasher) act(env service.Env, to service.Stream) {
	setting, _ := env.Setting("limit")
	h.note(fmt.Sprint(env.Now(), setting, to))
	switch n := h.sum >> 8; h.sum % 8 {
	case 0:
		h.note(fmt.Sprint(env.Push(to, filler[:n%300])))
	case 1:
		h.note(fmt.Sprint(env.Push(service.Stream{Terminal: terminals[n%3], Name: names[n/3%3], Shared: n/9%2 == 0}, filler[:n%300])))
	case 2:
		env.SetTimer(names[n%3], env.Now().Add(time.Duration(n%uint64(3*time.Second))))
	case 3:
		env.CancelTimer(names[n%3])
	}
}

func (h *hasher) Apply(env service.Env, r *service.Request, buf []byte) ([]byte, error) {
	h.note(fmt.Sprintf("%d %q %q", r.Seq, r.Key, r.Body))
	h.act(env, r.Stream)
	switch n := h.sum >> 8; {
	case n%16 == 0:
		return nil, errors.New("refused")
	case n%16 == 1:
		panic("broken")
	case string(r.Body) == "large":
		return filler, nil
	default:
		return append(binary.BigEndian.AppendUint64(buf, h.sum), filler[:n%400]...), nil
	}
}

func (h *hasher) OnTimer(env service.Env, key string)       { h.act(env, service.Stream{Name: key}) }
func (h *hasher) OnClose(env service.Env, s service.Stream) { h.act(env, s) }
func (h *hasher) Restore(r io.Reader) error                 { return binary.Read(r, binary.BigEndian, &h.sum) }

func (h *hasher) Snapshot() io.WriterTo {
	return bytes.NewReader(binary.BigEndian.AppendUint64(nil, h.sum))
}

func hashing() Options { return Options{Service: new(hasher), OnPanic: func(any) {}} }

// A change is what one op of the log does to a replica.
type change func(*Replica)

// apply takes one entry, in turns that end whenever they may if brief is set.
func apply(r *Replica, entry []change, brief bool) {
	r.BeginEntry()
	for _, c := range entry {
		c(r)
		for !r.Work(func() bool { return brief }) {
		}
	}
}

// A writer makes up a log.
type writer struct {
	*rand.Rand
	now     time.Time
	streams []wire.StreamID
	settles bool // The outcomes come through the log, as with a connector.
}

func newWriter(seed uint64) *writer {
	return &writer{Rand: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1_800_000_000, 0).UTC(), settles: seed%4 == 0}
}

func oneOf[T any](w *writer, choices ...T) T { return choices[w.IntN(len(choices))] }

func (w *writer) entry() []change {
	var entry []change
	if len(w.streams) == 0 {
		entry = append(entry, w.open(), w.limits(), w.time())
	}
	for range w.IntN(5) {
		entry = append(entry, w.change())
	}
	return entry
}

func (w *writer) change() change {
	switch n := w.IntN(100); {
	case n < 10:
		return w.open()
	case n < 20:
		return w.time()
	case n < 21:
		return w.limits()
	case n < 23:
		value, deleted := fmt.Sprint(n), w.IntN(3) == 0
		return func(r *Replica) { r.Set("limit", value, deleted) }
	case n < 28:
		return w.onStream(func(r *Replica, s *receiver.Stream) { r.End(s) })
	case n < 45:
		more := wire.Seq(w.IntN(8))
		return w.onStream(func(r *Replica, s *receiver.Stream) {
			r.Acknowledge(s, s.Acked().Answers()+more)
			r.Run(s)
		})
	}
	return w.run()
}

func (w *writer) time() change {
	w.now = w.now.Add(oneOf(w, time.Millisecond, time.Millisecond, 400*time.Millisecond, 400*time.Millisecond, 2*time.Second, 13*time.Hour, 100*time.Hour))
	now := w.now
	return func(r *Replica) { r.SetTime(wire.ClockID(now.Unix()%2), now) }
}

func (w *writer) limits() change {
	l := receiver.Limits{Names: oneOf(w, 2, 4, 1000), AnswerBytes: oneOf(w, 4<<10, 64<<20), KeyBytes: oneOf(w, 1200, 4000, 1<<20)}
	return func(r *Replica) { r.SetLimits(l) }
}

// open gives the terminal its own key or the data key, and now and then the stream is a dead letter's.
func (w *writer) open() change {
	name, after := oneOf(w, terminals...), oneOf[wire.Seq](w, 0, 0, 0, 0, 0, 7)
	var id wire.StreamID
	binary.BigEndian.PutUint64(id[:], w.Uint64())
	id = wire.NewTerminal(name, wire.Generation(w.IntN(2))).Stream(id)
	w.streams = append(w.streams[max(len(w.streams)-5, 0):], id)
	return func(r *Replica) { r.Open(id, name, after) }
}

func (w *writer) onStream(do func(*Replica, *receiver.Stream)) change {
	id := oneOf(w, w.streams...)
	return func(r *Replica) {
		if s := r.Stream(id); s != nil {
			do(r, s)
		}
	}
}

func (w *writer) request() wire.Request {
	switch n := w.IntN(100); {
	case n < 50:
		return wire.Request{Once: true, Key: fmt.Append(nil, w.IntN(20)), Fingerprint: oneOf[wire.Fingerprint](w, 1, 1, 1, 2), Redelivered: n < 5}
	case n < 55:
		return wire.Request{Deadline: w.now.UnixNano() + oneOf[int64](w, -1, 1)}
	case n < 58:
		return wire.Request{Kind: wire.Reject, Body: []byte("screened")}
	case n < 62:
		return wire.Request{Kind: wire.Finish, Body: filler[:w.IntN(3)]}
	case n < 65:
		id := wire.NameID{Terminal: oneOf(w, terminals...), Name: oneOf(w, names...)}
		return wire.Request{Kind: oneOf(w, wire.ListNames, wire.DeleteName), Body: id.AppendTo(nil)}
	case n < 67:
		return wire.Request{Use: oneOf(w, wire.Calls, wire.HandedOver)}
	case n < 68:
		return wire.Request{Body: []byte("large")}
	}
	return wire.Request{Key: fmt.Append(nil, w.IntN(100))}
}

func (w *writer) run() change {
	first, items := wire.Request{Kind: wire.Claim, Body: []byte(oneOf(w, names...))}, make([]wire.Request, 1+w.IntN(4))
	for i := range items {
		items[i] = w.request()
	}
	claims := w.IntN(2) == 0
	outcome := receiver.Outcome{Answer: append([]byte{byte(oneOf(w, wire.Replied, wire.Rejected, wire.Unknown))}, filler[:w.IntN(400)]...), FreesKey: w.IntN(4) == 0}
	return w.onStream(func(r *Replica, s *receiver.Stream) {
		for _, q := range items {
			if claims && s.Given() == 0 {
				q = first
			}
			if item := append(q.AppendHead(nil), q.Body...); w.settles {
				r.Settle(s, s.Given()+1, item, outcome)
			} else {
				r.Give(s, s.Given()+1, item)
			}
		}
		r.Run(s)
	})
}

func written(t testing.TB, snapshot func(io.Writer) error) []byte {
	var b bytes.Buffer
	if err := snapshot(&b); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

func restore(snapshot []byte) (*Replica, error) {
	return Restore(bufio.NewReader(bytes.NewReader(snapshot)), hashing())
}

// describe sums up all that two replicas must agree on.
func describe(r *Replica) string {
	next, _ := r.NextTimer()
	return fmt.Sprint(r.Digest(), r.opts.Service, r.Now(), next, r.Keys().Attempts, r.Keys().Bytes, r.Settings())
}

// Each snapshot is written only some entries after it was taken, as a job would write it.
func TestARestoredReplicaGoesOnAsIfNothingHadHappened(t *testing.T) {
	var audit queues.Audit
	for seed := range uint64(60) {
		w := newWriter(seed)
		steady, restless := New(hashing()), New(hashing())
		for round := range 40 {
			snapshot := restless.Snapshot()
			var since [][]change
			for range w.IntN(4) {
				since = append(since, w.entry())
				apply(restless, since[len(since)-1], true)
			}
			restored, err := restore(written(t, snapshot))
			if err != nil {
				t.Fatalf("seed %d, round %d: %v", seed, round, err)
			}
			restless = restored
			for range w.IntN(10) {
				since = append(since, w.entry())
			}
			for _, entry := range since {
				apply(steady, entry, false)
				apply(restless, entry, true)
			}
			if want, got := describe(steady), describe(restless); got != want {
				t.Fatalf("seed %d, round %d: the restored replica has\n%s, and the other\n%s", seed, round, got, want)
			}
			for _, r := range []*Replica{steady, restless} {
				receiver.AuditReplica(&audit, r.Replica)
				if err := audit.Finish(); err != nil {
					t.Fatalf("seed %d, round %d: %v", seed, round, err)
				}
			}
			restless.Trim()
		}
	}
}

// sample returns a small snapshot with some history behind it.
func sample(t testing.TB, seed uint64) []byte {
	w, r := newWriter(4*seed), New(hashing())
	for range 10 * seed {
		apply(r, w.entry(), false)
	}
	return written(t, r.Snapshot())
}

func TestASnapshotThatIsCutShortIsRefused(t *testing.T) {
	snapshot := sample(t, 2)
	for size := range snapshot {
		if _, err := restore(snapshot[:size]); err == nil {
			t.Fatalf("%d of its %d bytes were taken for the whole", size, len(snapshot))
		}
	}
}

type brokenSnapshot struct{ hasher }

func (brokenSnapshot) Snapshot() io.WriterTo { panic("broken") }

func TestAPanicInASnapshotIsAnError(t *testing.T) {
	err := New(Options{Service: new(brokenSnapshot), OnPanic: func(any) {}}).Snapshot()(io.Discard)
	if err == nil || !strings.Contains(err.Error(), "panicked") {
		t.Errorf("writing it gave %v", err)
	}
}

// FuzzRestore passes by the file's checksum, so anything may be refused, but nothing may panic.
func FuzzRestore(f *testing.F) {
	for seed := range uint64(6) {
		f.Add(sample(f, seed))
	}
	// These have the serving end's entries alone, out of order, or empty.
	for kind := range byte(40) {
		f.Add([]byte{1, recordServing, kind, 0, recordEnd})
		f.Add([]byte{7, recordServing, 33, 0, 0, 0, 0, 0, 0, 1, recordServing, kind, 0, recordEnd})
	}
	f.Fuzz(func(t *testing.T, snapshot []byte) {
		r, err := restore(snapshot)
		if err != nil {
			return
		}
		if _, err := restore(written(t, r.Snapshot())); err != nil {
			t.Errorf("what was restored cannot be restored again: %v", err)
		}
	})
}

// An alarmClock counts its timers.
type alarmClock struct {
	hasher
	fired int
}

func (a *alarmClock) OnTimer(service.Env, string) { a.fired++ }

func TestATurnEndsAfterTheCallThatMakesItOverdue(t *testing.T) {
	s := new(alarmClock)
	r := New(Options{Service: s})
	start := time.Unix(1_800_000_000, 0)
	r.SetTime(1, start)
	for _, key := range names {
		env{r}.SetTimer(key, start.Add(time.Second))
	}
	r.SetTime(1, start.Add(time.Minute))
	if done := r.Work(func() bool { return true }); done || s.fired != 1 {
		t.Errorf("the turn made %d calls, and done is %v", s.fired, done)
	}
}
