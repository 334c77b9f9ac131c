// Package replica is the state that every node of a quorum builds from the log: a serving
// end, and the user's service with its timers and settings. With a connector there is no
// service, and the outcomes come from the log too.
//
// The quorum makes one change, such as [Replica.SetTime] or [Replica.Run], and then calls
// [Replica.Work] until that reports true. All of it is deterministic.
package replica

import (
	"errors"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/service"
)

// Options are the user's side of a replica.
type Options struct {
	Service service.Service // It is nil with a connector.
	// OnPanic is called where a panic of the service's is recovered.
	OnPanic func(value any)
}

// A Replica is one node's copy.
type Replica struct {
	*receiver.Replica
	opts     Options
	timers   timers
	settings map[string]string

	running  *receiver.Stream // Work runs this stream's requests.
	delivery receiver.Delivery
	request  service.Request
	buffer   []byte
}

// New returns the replica of a new quorum. The service must be in its first state.
func New(opts Options) *Replica {
	return &Replica{Replica: receiver.NewReplica(), opts: opts, timers: newTimers(), settings: map[string]string{}}
}

// Settings returns the settings that the service sees. The caller must not change them.
func (r *Replica) Settings() map[string]string { return r.settings }

// Set changes a setting, or deletes it.
func (r *Replica) Set(name, value string, deleted bool) {
	if deleted {
		delete(r.settings, name)
	} else {
		r.settings[name] = value
	}
}

// Run has Work apply those of a stream's requests that can start.
func (r *Replica) Run(s *receiver.Stream) { r.running = s }

// Work calls the service for all that is due, and reports true. If overdue says that it
// has taken long enough, it reports false instead, and goes on at the next call.
func (r *Replica) Work(overdue func() bool) (done bool) {
	for r.callNext() {
		if overdue() {
			return false
		}
	}
	r.running = nil
	r.Flush()
	return true
}

// callNext makes one call of the service, if any is due.
func (r *Replica) callNext() (called bool) {
	if ended := r.NextEnded(); ended != nil {
		r.onClose(addressOf(ended))
		return true
	}
	if r.running != nil {
		return r.runNext()
	}
	key, due := r.timers.takeDue(r.Now())
	if s, ok := r.opts.Service.(service.TimerService); ok && due {
		r.guard(func() { s.OnTimer(env{r}, key) })
	}
	return due
}

func (r *Replica) onClose(address service.Stream) {
	if s, ok := r.opts.Service.(service.CloseService); ok {
		r.guard(func() { s.OnClose(env{r}, address) })
	}
}

// runNext applies the running stream's next request, if one can start.
func (r *Replica) runNext() (called bool) {
	s := r.running
	before := addressOf(s)
	started := r.Next(s, &r.delivery)
	if started {
		r.apply()
	}
	if before.Name != "" && s.Name() == "" { // It has freed the name, which is all that the service knew it by.
		r.onClose(before)
	}
	return started || r.HasEnded()
}

var panicked = []byte("the service panicked")

func (r *Replica) apply() {
	d, q := &r.delivery, &r.request
	q.Stream, q.Seq = addressOf(d.Stream), uint64(d.Stream.Number(d.Seq))
	q.Key, q.Head, q.Body = d.Key, d.Head, d.Body
	kind, body := wire.Unknown, panicked
	r.guard(func() {
		reply, err := r.opts.Service.Apply(env{r}, q, r.buffer)
		if err != nil {
			kind, body = wire.Rejected, []byte(err.Error())
			return
		}
		kind, body = wire.Replied, reply
	})
	r.Answer(d, kind, body)
	// The reply may be the service's own memory, so it is not kept as the buffer.
	if len(body) > cap(r.buffer) && len(body) <= wire.MaxBody {
		r.buffer = make([]byte, 0, min(2*len(body), wire.MaxBody))
	}
}

// guard lets the node outlive a panic. Otherwise one request would stop every node, at each start.
func (r *Replica) guard(call func()) {
	defer func() {
		if value := recover(); value != nil {
			r.Note(xxhash.Sum64(panicked))
			r.opts.OnPanic(value)
		}
	}()
	call()
}

func addressOf(s *receiver.Stream) service.Stream {
	address := service.Stream{Terminal: s.Terminal(), Name: s.Name(), Shared: s.Shared()}
	if address.Name == "" {
		address.ID = s.ID()
	}
	return address
}

// NextTimer returns when the first timer is due, if there is any.
func (r *Replica) NextTimer() (at time.Time, ok bool) { return r.timers.next() }

// env is a replica as its service sees it.
type env struct{ r *Replica }

func (e env) Now() time.Time { return e.r.Now() }

func (e env) Setting(name string) (string, bool) {
	value, ok := e.r.settings[name]
	return value, ok
}

func (e env) Push(to service.Stream, event []byte) error {
	s := e.r.Stream(to.ID)
	if to.Name != "" {
		s = e.r.Named(to.Terminal, to.Name, to.Shared)
	}
	if s == nil {
		return service.ErrStreamClosed
	}
	switch err := e.r.Push(s, event); {
	case err == nil:
		return nil
	case errors.Is(err, receiver.ErrFull):
		return service.ErrStreamFull
	case errors.Is(err, receiver.ErrTooLarge):
		return service.ErrTooLarge
	case errors.Is(err, receiver.ErrNoEvents):
		return service.ErrNoEvents
	}
	return service.ErrStreamClosed
}

func (e env) SetTimer(key string, at time.Time) {
	if _, ok := e.r.opts.Service.(service.TimerService); !ok {
		panic(setTimerWithoutOnTimer{})
	}
	t := e.r.timers.set(key, at, e.r.Now())
	e.r.Note(xxhash.Sum64String(key) + uint64(t.at))
}

// setTimerWithoutOnTimer says it all in its name, since the log shows only the type of a panic's value.
type setTimerWithoutOnTimer struct{}

func (e env) CancelTimer(key string) {
	e.r.timers.cancel(key)
	e.r.Note(xxhash.Sum64String(key))
}
