package sim

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/service"
)

// A model is one node's copy of a replicated service. All that it does follows from a hash
// of its whole past, so a call that is missed, repeated or misplaced shows from then on.
type model struct {
	node *quorumNode
	modelState

	// These belong to the call in hand.
	source rand.PCG
	dice   *rand.Rand
	first  bool // No node has made this call before, so it goes into the ledger.
}

type modelState struct {
	Calls  int
	Hash   uint64
	Now    time.Time
	Peers  []modelPeer
	Timers map[string]time.Time
}

// A modelPeer is a name, or a stream that has not been closed.
type modelPeer struct {
	Stream service.Stream
	Last   wire.Seq
	Events int
}

// A modelPanic is the one panic that a node must outlive.
type modelPanic struct{}

func newModel(n *quorumNode) *model {
	m := &model{node: n, modelState: modelState{Timers: map[string]time.Time{}}}
	m.dice = rand.New(&m.source)
	return m
}

// begin starts each call, with all that the service is told in it.
func (m *model) begin(env service.Env, call string) {
	w, now := m.node.w, env.Now()
	if now.Before(m.Now) {
		w.fail("the log's time went back by %v on %s", m.Now.Sub(now), m.node.name)
	}
	note, set := env.Setting("note")
	if set {
		w.mark("setting seen by a service")
	}
	m.Calls++
	m.Now = now
	m.Hash = xxhash.Sum64(fmt.Append(nil, m.Hash, now.UnixNano(), note, set, call))
	m.source.Seed(m.Hash, 0)
	m.first = w.noteServiceCall(m, call)
}

func (m *model) chance(p float64) bool { return m.dice.Float64() < p }

func (m *model) body() []byte {
	largest := m.node.w.plan.largest
	size := m.dice.IntN(largest+1) >> m.dice.IntN(3)
	if m.chance(0.1) {
		size = largest
	}
	return noise[m.dice.IntN(wire.MaxBody):][:size]
}

func (m *model) find(s service.Stream) int {
	return slices.IndexFunc(m.Peers, func(p modelPeer) bool { return p.Stream == s })
}

// peer returns what is known of a stream, which is valid until the next one is added.
func (m *model) peer(s service.Stream) *modelPeer {
	i := m.find(s)
	if i < 0 {
		i = len(m.Peers)
		m.Peers = append(m.Peers, modelPeer{Stream: s})
	}
	return &m.Peers[i]
}

func (m *model) Apply(env service.Env, r *service.Request, buf []byte) ([]byte, error) {
	w := m.node.w
	m.begin(env, fmt.Sprintf("request %d of %s %q %x, %q %x", r.Seq, r.Stream.Terminal, r.Stream.Name, r.Stream.ID, r.Key, xxhash.Sum64(r.Body)))
	for _, at := range m.Timers {
		if !at.After(m.Now) {
			w.fail("%s applied a request before a timer that was due", m.node.name)
		}
	}
	var given answer
	if y := w.tries[r.Stream.ID]; y != nil {
		given = m.sell(y)
	} else {
		given = m.serve(env, r)
	}
	switch given.kind {
	case wire.Rejected:
		return nil, errors.New(string(given.body))
	case wire.Unknown:
		panic(modelPanic{})
	}
	return append(buf, given.body...), nil
}

var panicked = answer{wire.Unknown, []byte("the service panicked")}

func (m *model) serve(env service.Env, r *service.Request) answer {
	w, p, seq := m.node.w, m.peer(r.Stream), wire.Seq(r.Seq)
	a := w.accountOf(r.Stream)
	if m.first {
		w.checkApplied(a, r, p.Last)
	}
	p.Last = seq
	if m.chance(w.plan.events) {
		m.push(env, p)
	}
	m.stir(env)
	given := answer{wire.Replied, m.body()}
	switch m.dice.IntN(8) {
	case 0:
		given.kind = wire.Rejected
	case 1:
		given = panicked
	}
	if w.planted { // The replies are of one size, so that every node still has the same room for events.
		given = answer{wire.Replied, fmt.Append(nil, "quirk ", m.node.quirk)}
	}
	if e := &a.requests[seq-1]; m.first || w.planted {
		e.answers = append(e.answers, given)
	}
	if m.first {
		a.lateEvents = 0
	}
	return given
}

func (m *model) sell(y *try) answer {
	given := answer{wire.Replied, fmt.Append(nil, "charge ", m.Calls)}
	switch m.dice.IntN(8) {
	case 0:
		return answer{wire.Rejected, []byte(tryLater)}
	case 1:
		given = panicked
	}
	if m.first {
		m.node.w.checkServiceCharge(y, m.Now)
		y.sale.replies[y.content] = append(y.sale.replies[y.content], string(given.body))
	}
	return given
}

// stir now and then pushes an event to any stream or name, and sets or cancels a timer.
func (m *model) stir(env service.Env) {
	if len(m.Peers) > 0 && m.chance(m.node.w.plan.events) {
		m.push(env, &m.Peers[m.dice.IntN(len(m.Peers))])
	}
	key := fmt.Sprint("timer ", m.dice.IntN(4))
	switch m.dice.IntN(16) {
	case 0, 1:
		m.Timers[key] = m.Now.Add(time.Duration(1 + m.dice.Int64N(int64(100*time.Millisecond))))
		env.SetTimer(key, m.Timers[key])
	case 2:
		delete(m.Timers, key)
		env.CancelTimer(key)
	}
}

// push numbers each stream's events, which is how a resumer checks them.
func (m *model) push(env service.Env, to *modelPeer) {
	w := m.node.w
	event, body := fmt.Append(nil, to.Events+1, " "), m.body()
	// Nobody resumes a name whose file is through, so large events would use up its terminal's share for good.
	if to.Stream.Name == "" || int(to.Last) < w.plan.requests {
		event = append(event, body...)
	}
	event = event[:min(len(event), wire.MaxBody)]
	err := env.Push(to.Stream, event)
	m.Hash = xxhash.Sum64(fmt.Append(nil, m.Hash, err))
	if err != nil {
		w.mark("event refused: " + err.Error())
		return
	}
	to.Events++
	if a := w.accountOf(to.Stream); m.first {
		a.events = append(a.events, event)
		a.pushed++
		a.lateEvents++
	}
}

func (m *model) OnTimer(env service.Env, key string) {
	m.begin(env, key)
	if at, set := m.Timers[key]; !set || at.After(m.Now) {
		m.node.w.fail("%s fired %s, which was not due", m.node.name, key)
	}
	m.node.w.mark("timer fired")
	delete(m.Timers, key)
	m.stir(env)
}

func (m *model) OnClose(env service.Env, s service.Stream) {
	m.begin(env, fmt.Sprint("close of ", s))
	if i := m.find(s); i >= 0 && s.Name == "" {
		if err := env.Push(s, nil); !errors.Is(err, service.ErrStreamClosed) {
			m.node.w.fail("a push to a stream that is closed gave %v", err)
		}
		m.Peers = slices.Delete(m.Peers, i, i+1)
		m.node.w.mark("close told to a service")
	}
	m.stir(env)
}

func (m *model) Snapshot() io.WriterTo {
	state, err := json.Marshal(&m.modelState)
	if err != nil {
		panic(err)
	}
	return bytes.NewBuffer(state)
}

func (m *model) Restore(r io.Reader) error {
	if m.Calls > 0 {
		m.node.w.mark("service restored while it ran")
	}
	m.node.w.mark("service restored")
	m.modelState = modelState{}
	return json.NewDecoder(r).Decode(&m.modelState)
}
