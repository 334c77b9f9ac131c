package quorum

import (
	"time"

	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/machine/replica"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// foundedAt is the index of a quorum's first snapshot. A replica is empty there.
const foundedAt = 1

// replay is the backend that feeds the committed entries to a replica on every node. It
// reads the log at its own pace, since it may have to wait for a snapshot (image.go), and
// a turn must end however slow the service is.
type replay struct {
	m       *Machine
	handler handler
	opts    replica.Options
	overdue func() bool

	replica *replica.Replica // It is nil until it has been restored, and while it is replaced.
	last    uint64           // The replica has had the entries up to here.
	entry   []byte           // This is the next entry, if it has been begun.
	ops     wire.Reader      // These of its ops are left.
	op      op
	eager   bool // A follower has begun to catch up.
	trimAt  mono.Time

	images
	agreement
}

// A handler is what runs a replica's requests: a service on every node (hosted.go), or a
// connector on the leader (calls.go).
type handler interface {
	kind() backendKind
	// start is called once the log has been read.
	start()
	// onRun is told of committed requests, on every node.
	onRun(r *replica.Replica, s *receiver.Stream, o *op)
	// tend is called in each turn.
	tend(r *replay)
	// fault says what is wrong behind the handler, if anything.
	fault() string
	onMessage(message []byte) (ok bool)
	// finishing reports whether the node has yet to tell of calls from an earlier term.
	finishing() bool
	idle() bool
	lead(d *toReplica) dispatcher
}

func newReplay(m *Machine, opts ReplicaOptions, h handler) *replay {
	r := &replay{m: m, handler: h, opts: opts.Options, images: images{store: opts.Snapshots, failures: map[*peer]int{}}}
	r.overdue = func() bool { return opts.Overdue(m.now) }
	return r
}

func (r *replay) kind() backendKind { return r.handler.kind() }
func (r *replay) served() uint64    { return r.last }
func (r *replay) idle() bool        { return r.handler.idle() }

func (r *replay) matchesLog() bool { return r.needsImage() == 0 && r.image.Index <= r.m.log.last() }

// adopt makes a replica that has had the entries up to last the node's own.
func (r *replay) adopt(restored *replica.Replica, last uint64) {
	r.replica, r.last, r.entry = restored, last, nil
	restored.OnChange = r.onChange
	r.restartAgreement()
}

func (r *replay) onChange(changed *receiver.Stream) {
	if r.m.Primary() {
		relaySink{r.m}.Notify(changed.ID())
	}
}

// advance lets a follower's work gather until the next beat, so that it delays no acknowledgement.
func (r *replay) advance() mono.Time {
	m := r.m
	r.tendImages()
	defer r.handler.tend(r)
	if r.replica == nil || r.last >= m.applied || r.last < m.log.base.index {
		return r.nextTimer()
	}
	if !m.leading() && !r.eager && m.log.end(m.applied)-m.log.end(r.last) < entryBytes {
		return mono.Never
	}
	r.eager = true
	for r.last < m.applied && r.begin() {
		if !r.applyOps() {
			return m.now
		}
		r.last++
		r.entry = nil
		r.noteDigest()
		r.saveIfDue()
		if r.last < m.applied && r.overdue() {
			return m.now
		}
	}
	r.eager = r.last < m.applied
	return r.nextTimer()
}

// begin takes up the next entry, and reports false if that must first be read from the disk.
func (r *replay) begin() bool {
	if r.entry != nil {
		return true
	}
	e := r.m.log.entry(r.last + 1)
	if e == nil {
		return false
	}
	r.entry = opsOf(e)
	r.ops = wire.Read(r.entry)
	r.replica.BeginEntry()
	return true
}

// applyOps reports false if the turn is over before the entry is.
func (r *replay) applyOps() (done bool) {
	for r.replica.Work(r.overdue) {
		if r.ops.Len() == 0 || !r.op.decode(&r.ops) { // The node has stopped at an op that it cannot read.
			return true
		}
		r.applyOp(&r.op)
	}
	return false
}

func (r *replay) applyOp(o *op) {
	rep, data := r.replica, wire.Read(o.data)
	switch o.kind {
	case opTime:
		rep.SetTime(wire.ClockID(o.seq), time.Unix(0, int64(data.Uint64())).UTC())
	case opLimits:
		rep.SetLimits(receiver.ReadLimits(&data))
	case opSetting:
		rep.Set(string(data.Bytes(data.Len())), string(data.Rest()), o.flag)
	case opOpen:
		rep.Open(o.stream, string(o.data), o.seq)
	case opRun, opAnswer, opDone, opKeep, opEnd:
		if s := rep.Stream(o.stream); s != nil { // Otherwise it has lost its name to another.
			r.applyToStream(s, o, &data)
		}
	default:
	}
}

func (r *replay) applyToStream(s *receiver.Stream, o *op, data *wire.Reader) {
	rep := r.replica
	switch o.kind {
	case opRun:
		r.handler.onRun(rep, s, o)
	case opAnswer:
		rep.Settle(s, o.seq, data.Bytes(wire.MaxItem), receiver.Outcome{Answer: data.Rest(), FreesKey: o.flag})
	case opEnd:
		rep.Acknowledge(s, o.acked.Answers())
		rep.End(s)
	default:
		rep.Acknowledge(s, o.acked.Answers())
		rep.Run(s) // Its requests may have waited for the room.
	}
}

// nextTimer returns when a leader must next put the time in the log.
func (r *replay) nextTimer() mono.Time {
	m := r.m
	if !m.Primary() || r.last < m.log.last() { // The end of that entry brings another turn.
		return mono.Never
	}
	at, ok := r.replica.NextTimer()
	if !ok || m.beat.transferring {
		return mono.Never
	}
	return m.now.Add(min(at.Sub(m.logTime()), time.Hour))
}

func (r *replay) onBeat() {
	m := r.m
	m.upstream.Beat()
	r.eager = true
	r.fetchOnBeat()
	r.compareDigests()
	if r.replica != nil && m.now >= r.trimAt {
		r.trimAt = m.now.Add(m.Keepalive())
		r.replica.Trim()
	}
}

func (r *replay) announce(b *heartbeat) {
	m := r.m
	m.upstream.Observe(r.handler.fault(), m.shownClock())
	b.upstream = m.upstream.Works()
	b.replica = replicaBeat{time: m.logTime().UnixNano(), clock: m.log.hard.clock.id, image: r.image, needsImage: r.asksForImage(),
		digest: r.digestAt(r.last), agreedThrough: r.agreedThrough, finishing: r.handler.finishing()}
}

func (r *replay) probe() { r.m.probeDue = false }

func (r *replay) onHeartbeat(p *peer) {
	if p.primary && p.incarnation == r.m.state.incarnation && !r.m.Primary() {
		r.m.followClock(&p.heartbeat)
	}
	r.noteClaim(p)
}

func (r *replay) onMessage(from *peer, message []byte) bool {
	switch in := wire.Read(message[1:]); message[0] {
	case messageAskImage:
		return r.onAskImage(from, &in)
	case messageImagePart:
		return r.onImagePart(from, &in)
	}
	return r.handler.onMessage(message)
}

func (r *replay) describe(s *report.Member) {
	d := &report.Replica{Applied: r.last, Restoring: r.replica == nil || r.needsImage() != 0, AgreedThrough: r.agreedThrough,
		DiffersFrom: r.differsFrom(), SnapshotAt: r.image.Index, SnapshotBytes: r.image.Size, SnapshotError: r.saveError}
	s.Quorum.Replica = d
}

// Replica returns the node's replica, or nil if it has none now.
func (m *Machine) Replica() *replica.Replica {
	if r, ok := m.backend.(*replay); ok {
		return r.replica
	}
	return nil
}
