package quorum

import (
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// maxRun bounds a run: it ends with the request that takes it past entryBytes.
	maxRun = entryBytes + 2*wire.MaxItem
	// maxUnapplied bounds the entries in flight. The fewer there are, the larger they grow.
	maxUnapplied = 8
	maxReason    = 1024
)

var noNames = wire.Request{Kind: wire.Reject, Body: []byte("a quorum has no named streams")}

// add puts an op in the next entry.
func (o *leader) add(change *op) {
	if len(o.draft) == 0 {
		o.draft = append(o.draft, entryAsync)
	}
	if change.kind.needsSync() {
		o.draft[0] = entrySync
	}
	o.draft = change.appendTo(o.draft)
}

// mark proposes what is done with, if that is news.
func (o *leader) mark(d *leaderStream) {
	if d.marked != d.acked {
		d.marked = d.acked
		o.add(&op{kind: opDone, stream: d.id, acked: d.acked})
		if d.detaching && d.acked.Outcomes >= d.last {
			o.draft[0] = entrySync // It may end the stream, which the upstream then forgets.
		}
	}
}

// settle comes before a terminal hears of a rejection. If the upstream forgot the
// stream, the next leader would otherwise deliver that request again, and it might run.
func (o *leader) settle(d *leaderStream) {
	if d.settling.Answers() <= d.settled.Answers() {
		d.settling = d.answered
		o.add(&op{kind: opSettle, stream: d.id, acked: d.answered})
	}
}

// propose makes an entry of what is due, and reports whether there was any.
func (o *leader) propose() bool {
	m, l := o.m, &o.m.log
	if m.beat.transferring || l.last()-m.applied >= maxUnapplied || l.unsynced() >= maxUnsynced {
		return false
	}
	o.moveRuns()
	// At the cap requests stay in the relay, and the terminals' windows push back.
	room := m.Config.Quorum.BacklogBytes - m.state.backlog - l.weightAfter(m.applied)
	for o.proposing.Len() > 0 && len(o.draft) < min(entryBytes, room) {
		d := o.proposing.Pop()
		d.isProposing = false
		if !d.detaching && !d.rejecting && !d.handle.Gone() && o.addRun(d) {
			room -= overhead
		}
	}
	if len(o.draft) == 0 {
		return false
	}
	if err := m.raft.Propose(o.draft); err != nil {
		// What we took for proposed is not. Start again from what is committed.
		m.stepDown()
		m.servesAt = l.last()
		return false
	}
	o.draft = o.draft[:0]
	return true
}

// addRun takes what it can from the relay, and reports whether there was any.
func (o *leader) addRun(d *leaderStream) bool {
	after, passed := d.handle.Passed()
	// Where every node has lost entries, the upstream may have answered requests that
	// the log lacks. They are skipped once the terminal is done with them.
	if !d.handOver && d.acked.Outcomes > d.proposed {
		d.proposed = d.acked.Outcomes
	}
	if after > d.proposed {
		return false
	}
	first := d.proposed + 1
	var reason []byte
	for o.items = o.items[:0]; d.proposed < passed && len(o.items) < entryBytes; d.proposed++ {
		item := d.handle.Request(d.proposed + 1)
		if item[0] != byte(wire.Run) { // Few are.
			item, reason = o.vet(d, item)
			if d.rejecting {
				break
			}
		}
		o.items = wire.AppendBytes(o.items, item)
	}
	d.handle.Take(d.proposed)
	if len(o.items) > 0 {
		o.mark(d)
		o.add(&op{kind: opRun, stream: d.id, seq: first, last: d.proposed, data: o.items})
	}
	if d.rejecting {
		o.add(&op{kind: opReject, stream: d.id, data: reason})
	} else if d.proposed < passed {
		enqueue(&o.proposing, d, &d.isProposing)
	}
	return len(o.items) > 0
}

// vet returns the item to propose. A hand-over ends at its first rejection instead:
// its terminal must hear of that, and does not wait for the upstream.
func (o *leader) vet(d *leaderStream, item []byte) (vetted, reason []byte) {
	q := &o.request
	if !q.Decode(item) || q.Kind == wire.Run {
		return item, nil
	}
	if q.Kind == wire.Claim { // The upstream would fence a stream whose requests we owe it.
		*q = noNames
		item = append(q.AppendHead(nil), q.Body...)
	}
	d.rejecting = d.handOver
	if len(q.Body) == 0 {
		return item, []byte("rejected")
	}
	return item, q.Body[:min(len(q.Body), maxReason)]
}
