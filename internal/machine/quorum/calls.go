package quorum

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/machine/replica"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// reportEvery is how often a former leader repeats what the log has not taken from it.
	reportEvery = 50 * time.Millisecond
	// reportPatience is how long a node waits for one that seems to be there, and says nothing.
	reportPatience = time.Second
)

// calls is the handler for a connector. Only the leader calls the server (dispatch.go): it
// commits that a request may start, makes the call, and commits the outcome, and only
// then do the replicas see the request.
//
// A node that loses the role lets its calls finish, and reports their outcomes to the next
// leader, with the requests that it never sent. So planned work makes nothing unknown.
type calls struct {
	m      *Machine
	caller *receiver.Caller
	// former has this node's streams from terms that it no longer leads, until the log has settled them.
	former []*formerCalls
	leader *toConnector // It is nil unless the node is primary.

	reportAt   mono.Time
	reportedTo uint64    // The last reports went to the leader of this term.
	leaveAt    mono.Time // A node that is stopping waits no longer for the log to take its outcomes.

	resigned, saved bool // A node that is stopping has asked its calls to yield, and has journalled its reports.
}

// formerCalls are the calls that a node was allowed to make for one stream in one term.
type formerCalls struct {
	id      wire.StreamID
	term    uint64
	calling *receiver.Stream // It is nil if no call was made.
	until   mono.Time        // They are given up then.
	saved   []callReport     // An earlier run made the calls, and left these.
}

// A callReport tells the leader of one outcome, or else that a stream's calls have ended.
type callReport struct {
	id      wire.StreamID
	term    uint64
	seq     wire.Seq // It is the request with the outcome, or else the last that has one.
	sent    wire.Seq // Without an outcome, no later request was sent.
	outcome receiver.Outcome
}

func (r *callReport) appendTo(b []byte) []byte {
	b = wire.AppendUvarint(append(append(b, messageCall), r.id[:]...), r.term)
	b = wire.AppendUvarint(wire.AppendUvarint(b, r.seq), r.sent)
	return append(wire.AppendBool(b, r.outcome.FreesKey), r.outcome.Answer...)
}

// readCallReport returns a report whose outcome is borrowed from in.
func readCallReport(in *wire.Reader) (r callReport) {
	if in.Byte() != messageCall {
		in.Fail()
	}
	in.Fill(r.id[:])
	r.term, r.seq, r.sent = in.Uvarint(), in.Seq(), in.Seq()
	r.outcome = receiver.Outcome{FreesKey: in.Bool(), Answer: in.Rest()}
	return r
}

func newCalls(m *Machine, caller *receiver.Caller) *calls {
	c := &calls{m: m, caller: caller}
	caller.OnChange, caller.Stops = c.onChange, m.Stops
	return c
}

func (*calls) kind() backendKind                             { return inConnector }
func (*calls) onRun(*replica.Replica, *receiver.Stream, *op) {}
func (c *calls) fault() string                               { return c.caller.Fault() }

func (c *calls) onChange(s *receiver.Stream) {
	if c.caller.Yielding(s) {
		c.reportAt = 0
	} else {
		relaySink{c.m}.Notify(s.ID())
	}
}

func (c *calls) finishing() bool { return len(c.former) > 0 }

func (c *calls) idle() bool {
	logged := len(c.former) == 0 && (c.leader == nil || !c.leader.busy())
	return !c.caller.Running() && (logged || c.m.now >= c.leaveAt)
}

func (c *calls) tend(r *replay) {
	m := c.m
	c.caller.Tend(m.now, m.ownClock())
	if m.stopping {
		c.windDown()
	}
	// A successor that has been elected takes no report until it has caught up.
	if !m.stopping || c.caller.Running() || len(c.former) > 0 && m.live(m.soft.Lead) != nil {
		c.leaveAt = m.now.Add(reportPatience)
	}
	if len(c.former) == 0 || m.now < c.reportAt && c.reportedTo == m.latest {
		return
	}
	c.former = slices.DeleteFunc(c.former, func(f *formerCalls) bool { return c.forget(r, f) })
	to := m.live(m.soft.Lead)
	if !m.Primary() && (to == nil || !to.primary || to.queuedBytes() > entryBytes) {
		return
	}
	c.reportAt, c.reportedTo = m.now.Add(reportEvery), m.latest
	for _, f := range c.former {
		c.report(f, to)
	}
}

// forget releases what the log has settled, and reports whether that is all.
func (c *calls) forget(r *replay, f *formerCalls) bool {
	m := c.m
	if m.soft.Lead == raft.None { // Nobody could have taken the report.
		f.until = m.now.Add(c.caller.Finishing() + reportPatience)
	}
	done, settled := m.now >= f.until, wire.Seq(0)
	// Before a later term has begun, the leave to start may yet be committed.
	if r.replica != nil && r.last >= m.log.base.index && r.last <= m.applied && m.log.term(r.last) > f.term {
		s, serving := m.state.streams.Get(f.id), r.replica.Stream(f.id)
		if serving != nil {
			settled = serving.Answered().Outcomes
		}
		done = done || s == nil || serving == nil || s.startedIn() != f.term || settled >= s.sendLimit
	}
	switch {
	case f.calling == nil:
	case done:
		c.caller.Drop(f.calling)
	default:
		c.caller.Release(f.calling, settled)
	}
	return done
}

// report sends to a peer, or to this node itself if it leads again.
func (c *calls) report(f *formerCalls, to *peer) {
	m := c.m
	c.eachReport(f, func(r *callReport) {
		if m.Primary() {
			c.leader.onReport(r)
		} else {
			m.encoded = r.appendTo(m.encoded[:0])
			m.queueMessage(to, m.encoded)
		}
	})
}

func (c *calls) eachReport(f *formerCalls, send func(*callReport)) {
	if f.saved != nil {
		for i := range f.saved {
			send(&f.saved[i])
		}
		return
	}
	end := callReport{id: f.id, term: f.term}
	running := false
	if f.calling != nil {
		answers := f.calling.Answers()
		for seq := answers.Base() + 1; seq <= answers.Have(); seq++ {
			send(&callReport{id: f.id, term: f.term, seq: seq, outcome: c.caller.Outcome(f.calling, seq)})
		}
		end.seq = answers.Have()
		end.sent, running = c.caller.Started(f.calling)
	}
	if !running {
		send(&end)
	}
}

func (c *calls) onMessage(message []byte) bool {
	in := wire.Read(message)
	r := readCallReport(&in)
	ok := in.OK()
	if ok && c.leader != nil {
		c.leader.onReport(&r)
	}
	return ok
}

// mayReport reports whether some node may yet tell of calls from before the present term.
func (c *calls) mayReport() bool {
	m := c.m
	for p := range m.peers.All() {
		untold := p.term < m.log.hard.term && m.beats(m.tenure) < reportPatience
		if m.hears(p) && m.Live(m.Peer(p.name)) && (untold || p.replica.finishing) {
			return true
		}
	}
	return len(c.former) > 0 || c.awaitsStarter()
}

// Stops reports whether a halt or a block applies to a request that a connector has been given.
func (m *Machine) Stops(_ string, id wire.StreamID, seq wire.Seq) bool {
	s := m.state.streams.Get(id)
	if s == nil || s.led == nil {
		return false
	}
	_, stopped := m.leader.stopAt(s.led, seq)
	return stopped
}
