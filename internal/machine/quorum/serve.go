package quorum

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// toReplica is the leader's side of [replay]. It puts in the log what a replica may not
// take from its host: the time, the limits, the settings and the ends of streams. And it
// passes its own replica's answers on, which is all that the followers leave out.
type toReplica struct {
	*leader
	replay     *replay
	dispatcher dispatcher

	// These are as proposed.
	limits   receiver.Limits
	settings map[string]string
	applied  *settings.Snapshot
}

// A dispatcher is a [handler] as the leader sees it.
type dispatcher interface {
	takes(s *leaderStream) bool
	onProposed(s *leaderStream)
	// onRetry is told that a dead letter's stream has been opened in the next entry, with its request.
	onRetry(s *leaderStream, head, body []byte)
	dispatch(s *leaderStream)
	// mayEnd reports whether a stream could end with no request's outcome lost.
	mayEnd(s *leaderStream) bool
	end(s *leaderStream)
	close()
}

// A replicaLink is the leader's hold on the replica's side of one stream.
type replicaLink struct {
	serving  *receiver.Stream // It is nil until the replica has opened the stream.
	openedAt uint64           // The replica has opened it by this entry, unless it is a dead letter.
	reopened bool             // It is a dead letter, and its open is proposed.
	ending   bool             // Its end is proposed.
	cursor   answerCursor
	callState
}

// An answerCursor reads a replica's answers.
type answerCursor struct {
	answers *queues.Ring
	read    wire.Acked
}

func (c *answerCursor) Read() wire.Acked { return c.read }

// Peek allows for answers that are freed: the replica ends a stream before the leader learns of it.
func (c *answerCursor) Peek() []byte {
	next := c.read.Answers() + 1
	if next <= c.answers.Base() || next > c.answers.Have() {
		return nil
	}
	return c.answers.Item(next)
}

func (c *answerCursor) Next() []byte {
	item := c.Peek()
	if item != nil {
		c.read.Count(item)
	}
	return item
}

func (r *replay) lead(l *leader) destination {
	r.m.takeClock(r.replica.Now())
	return &toReplica{leader: l, replay: r, limits: r.replica.Limits(), settings: maps.Clone(r.replica.Settings())}
}

func (d *toReplica) begin()                     { d.dispatcher = d.replay.handler.lead(d) }
func (d *toReplica) close()                     { d.dispatcher.close() }
func (d *toReplica) end(s *leaderStream)        { d.dispatcher.end(s) }
func (d *toReplica) onProposed(s *leaderStream) { d.dispatcher.onProposed(s) }

// admits fails where every node has lost entries that it held in memory, or the terminal lies.
func (d *toReplica) admits(s *leaderStream, acked wire.Acked) bool {
	if s.handOver {
		return true // It acknowledges acceptances.
	}
	var answered wire.Acked
	if d.link(s) {
		answered = s.serving.Answered()
	}
	return acked.Outcomes <= answered.Outcomes && acked.Events <= answered.Events || d.fenced(s)
}

// admitClaim leaves every claim to the replica, which opens streams in the log's order.
func (*toReplica) admitClaim(*leaderStream, []byte) bool { return true }

func (d *toReplica) onClose(s *leaderStream, acked wire.Acked) {
	if !s.handOver && d.admits(s, acked) {
		s.acked = later(s.acked, acked)
	}
	d.proposeDone(s) // The name's next holder may claim it before the end is proposed.
	d.detach(s)
}

func (d *toReplica) takes(s *leaderStream) bool { return d.link(s) && d.dispatcher.takes(s) }

// link reports whether the replica has the stream, and it is live there.
func (d *toReplica) link(s *leaderStream) bool {
	if s.serving == nil && !d.awaitsOpen(s) {
		s.serving = d.replay.replica.Stream(s.id)
	}
	if s.serving == nil || s.serving.Ending() != receiver.Live {
		s.reader = nil
		return false
	}
	if s.reader == nil {
		s.cursor.answers, s.reader = s.serving.Answers(), &s.cursor
	}
	s.cursor.read = later(s.cursor.read, s.serving.Acked())
	return true
}

// awaitsOpen reports whether the replica has yet to reach an open of this term. Until then it may
// have an ended stream of the same id, whose open was repeated.
func (d *toReplica) awaitsOpen(s *leaderStream) bool {
	return s.ticketNumber > d.inherited && d.replay.last < s.openedAt
}

// fenced reports whether the stream has lost its name. Nothing else ends it in the replica first.
func (d *toReplica) fenced(s *leaderStream) bool {
	return !d.link(s) && s.letter == nil && !s.reopened && d.replay.last >= s.openedAt
}

func (d *toReplica) serve(s *leaderStream) {
	switch {
	case s.ending:
	case d.awaitsOpen(s):
		d.wait(s)
	case d.link(s):
		d.serveLinked(s)
	case d.fenced(s):
		s.fenced = true
		d.proposeEnd(s)
	case s.letter != nil && !s.reopened:
		d.reopen(s)
	}
}

func (d *toReplica) serveLinked(s *leaderStream) {
	leavesName := s.leavesName()
	if !leavesName {
		if !s.handOver && len(s.setAside) == 0 { // None of its answers needs a look.
			s.cursor.read = s.serving.Answered()
		}
		d.readAnswers(s)
		s.acknowledge()
	}
	d.dispatcher.dispatch(s)
	d.answer(s, d.passAnswersOn)
	switch {
	case s.detached && s.proposedLetters == 0 && (leavesName || s.acked.Outcomes >= s.last) && d.dispatcher.mayEnd(s):
		d.proposeEnd(s)
	case s.serving.Answers().Bytes() >= queues.WindowBytes/4:
		d.proposeDone(s) // Its requests may soon wait for the room.
	}
}

// leavesName reports whether the stream has a name, and its terminal has gone. What that had not
// read waits for the name's next holder, which is also told where to go on.
func (s *leaderStream) leavesName() bool { return s.detaching && s.serving.Name() != "" }

// passAnswersOn leaves in the replica what the relay has no room for.
func (d *toReplica) passAnswersOn(s *leaderStream) {
	h, answers := s.handle, s.serving.Answers()
	for h.Answered() < answers.Have() {
		item := answers.Item(h.Answered() + 1)
		if !h.Fits(len(item)) {
			d.wait(s)
			return
		}
		h.Answer(nil, item)
	}
}

func (d *toReplica) proposeEnd(s *leaderStream) {
	s.ending, s.detaching, s.proposedDone = true, true, s.acked
	d.add(&op{kind: opEnd, stream: s.id, acked: s.acked})
}

// reopen gives the replica a dead letter that is to be retried.
func (d *toReplica) reopen(s *leaderStream) {
	item, _ := d.m.readRequest(s.stream, s.last)
	if item == nil || d.m.state.holds(s.stream) {
		d.wait(s)
		return
	}
	s.reopened = true
	d.add(&op{kind: opOpen, stream: s.id, seq: s.last - 1, flag: true, data: s.terminal})
	head, body := d.prepare(s, s.last, item)
	d.dispatcher.onRetry(s, head, body)
}

func (d *toReplica) stamp() (due bool) {
	r, now := d.replay, d.m.logTime()
	before := len(d.draft)
	if limits := receiver.LimitsOf(d.m.Config.Limits); limits != d.limits {
		d.limits = limits
		d.add(&op{kind: opLimits, data: limits.AppendTo(nil)})
	}
	if d.rules != d.applied && !d.behind {
		d.applied = d.rules
		d.proposeSettings(d.rules.Apps())
	}
	due = len(d.draft) > before || r.nextTimer() <= d.m.now
	d.head = binary.BigEndian.AppendUint64(d.head[:0], uint64(now.UnixNano()))
	// The time comes first, since an acknowledgement can let requests start that have waited for long.
	d.addFirst(&op{kind: opTime, seq: wire.Seq(d.m.log.hard.clock.id), data: d.head})
	return due
}

func (d *toReplica) proposeSettings(next map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(d.settings)) {
		if _, stays := next[name]; !stays {
			d.add(&op{kind: opSetting, flag: true, data: wire.AppendBytes(nil, name)})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(next)) {
		if old, had := d.settings[name]; !had || old != next[name] {
			d.add(&op{kind: opSetting, data: append(wire.AppendBytes(nil, name), next[name]...)})
		}
	}
	d.settings = next
}
