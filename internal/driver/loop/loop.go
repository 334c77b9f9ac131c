// Package loop runs a state machine on a transport's sockets and a real clock.
// Every party uses it.
//
// A datagram's journey: one goroutine waits for all sockets, reads a batch and
// opens it, then takes the lock and gives it to the machine. After Advance it
// swaps the outbox for an empty one, lets the lock go, seals and sends. So other
// goroutines, which use the machine under the lock, never wait for the network.
package loop

import (
	"context"
	crand "crypto/rand"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/route"
	"github.com/understudy-ha/understudy/internal/driver/transport"
	"github.com/understudy-ha/understudy/internal/keyring"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/outdated"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/mcast"
)

const (
	batchSize    = 32
	drainBatches = 64
	// flood is the size of a batch that more are likely to follow.
	flood = 8
	// longestWait keeps the loop turning, as a sign of life, with nothing to do.
	longestWait = 100 * time.Millisecond
)

// Options say what a party hears and sends.
type Options struct {
	Config *config.Config
	Logger zerolog.Logger
	Hear   []wire.Audience
	Send   []wire.Audience
	// Patient makes a missing interface something to wait for, not an error.
	Patient bool
	// Node is the name of a quorum's node, and empty for any other party.
	Node string
	// Terminal is set for a terminal. It returns the name to take if no key has been
	// issued to it, or checks the name in the one that has.
	Terminal func(issued string) (name string, err error)
}

// A Loop drives one machine. Its lock guards the machine.
type Loop struct {
	sync.Mutex
	// Env is what to build the machine with.
	Env machine.Env
	// AfterSend may be set before Run. It is called without the lock once a turn's datagrams
	// have left, for output that must not overtake them, and reports whether it sent any.
	AfterSend func() bool

	opts      Options
	machine   machine.Machine
	transport transport.Transport
	router    route.Router
	named     []*namedPeer
	keyFiles  keyring.Source
	notary    atomic.Pointer[seal.Notary] // The machine uses it, under the lock.
	turns     atomic.Uint64
	drops     [seal.Verdicts]atomic.Uint64
	monitor

	loan *loan

	// Only the goroutine that turns the loop uses these.
	opener    *seal.Opener
	batch     *mcast.Batch
	datagrams []wire.Datagram
	dataKey   seal.Key
	outdated  *outdated.Responder
	overhearing

	sending    sync.Mutex // It is taken before the machine's lock.
	sealer     *seal.Sealer
	sealing    *wire.Outbox
	bursts     []mcast.Burst
	sockets    *transport.Sockets // It is nil while offline. Only the loop changes it, under both locks.
	sendErrors atomic.Uint64

	arming sync.Mutex
	armed  atomic.Int64 // The transport's deadline, as a mono.Time.
}

// New loads the keys and opens the sockets. The caller must go on to Run or Close.
func New(opts Options) (*Loop, error) {
	t, err := transport.New(opts.Config)
	if err != nil {
		return nil, err
	}
	return NewOn(t, keyring.Files{}, opts)
}

// NewOn is New with other sockets and keys than the computer's. It owns t, even if it fails.
func NewOn(t transport.Transport, keyFiles keyring.Source, opts Options) (*Loop, error) {
	l := &Loop{opts: opts, transport: t, keyFiles: keyFiles}
	keys, err := l.loadKeys()
	if err != nil {
		t.Close()
		return nil, err
	}
	cfg, self, err := resolveForStart(opts)
	if err != nil {
		t.Close()
		return nil, err
	}
	var seed [32]byte
	_, _ = crand.Read(seed[:]) // It cannot fail.
	rnd := rand.New(rand.NewChaCha8(seed))
	salt := machine.RandomSalt(rnd)
	l.opener, l.sealer = seal.NewOpener(cfg.Cluster, salt, keys), seal.NewSealer(cfg.Cluster, salt, keys)
	size := l.sealer.OutboxSize(cfg.Network.MTU)
	l.Env = machine.Env{Config: cfg, Self: keys.Self(salt), Terminal: keys.Terminal.Terminal, Rand: rnd, Out: wire.NewOutbox(size), Roster: new(wire.Roster)}
	l.batch, l.sealing = mcast.NewBatch(batchSize), wire.NewOutbox(size)
	l.dataKey = keys.Data.Send
	l.notary.Store(seal.NewNotary(keys))
	l.Env.Vouch = func(quorum uint64) wire.Voucher { return l.notary.Load().Vouch(quorum) }
	l.router, l.named = route.New(cfg, self), namedPeers(cfg, opts)
	l.sealer.Unicast = l.router.Unicast()
	l.armed.Store(int64(mono.Never))
	l.loan = newLoan(opts)
	l.init(keys)

	l.network = l.findNetwork()
	if l.network.err != nil && !opts.Patient {
		l.Close()
		return nil, l.network.err
	}
	if err := l.connect(l.network); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// Run drives m until ctx ends, and then closes the loop.
func (l *Loop) Run(ctx context.Context, m machine.Machine) {
	l.sending.Lock()
	l.machine = m
	l.sending.Unlock()
	var wg sync.WaitGroup
	wg.Go(func() { l.watch(ctx) })
	l.watchNames(ctx, &wg)
	stop := context.AfterFunc(ctx, l.Kick)
	defer stop()

	l.Kick()
	for ctx.Err() == nil {
		l.turn()
		l.lend(ctx)
	}
	wg.Wait()
	l.Close()
}

func (l *Loop) turn() {
	ready, expired := l.transport.Wait()
	if expired {
		if l.armed.Load() == 0 {
			runtime.Gosched() // Whoever kicked us may have company, whose sends can share datagrams.
		}
		l.arming.Lock()
		l.armed.Store(int64(mono.Never))
		l.arming.Unlock()
		l.applyChanges()
	}
	if l.sockets != nil {
		l.receive(ready)
	}
	l.sending.Lock()
	if l.advance() {
		l.transport.Expect()
	}
	l.sending.Unlock()
	l.overhear()
	l.turns.Add(1)
}

// Close releases the sockets of a loop that is not running.
func (l *Loop) Close() {
	l.replace(nil)
	l.transport.Close()
}

// Kick makes the loop advance the machine soon. Any goroutine may call it,
// with the lock or without.
func (l *Loop) Kick() {
	l.WakeAt(0)
	l.loan.cancel()
}

// Flush advances the machine and sends on the caller's goroutine, which saves
// waking the loop's. The caller must not hold the lock. A member must not call
// it at its own pace, since beats should count only after the sockets are drained.
func (l *Loop) Flush() {
	if !l.sending.TryLock() {
		l.Kick()
		return
	}
	l.advance()
	l.sending.Unlock()
}

// Turns counts the loop's turns. It stops rising only if the loop is stuck.
func (l *Loop) Turns() uint64 { return l.turns.Load() }

// WakeAt is a Kick that waits until t.
func (l *Loop) WakeAt(t mono.Time) {
	if int64(t) >= l.armed.Load() {
		return
	}
	l.arming.Lock()
	if int64(t) < l.armed.Load() {
		l.armed.Store(int64(t))
		l.transport.SetDeadline(t.Clock())
	}
	l.arming.Unlock()
}

func (l *Loop) receive(ready mcast.Ready) {
	requests := false
	for id := range l.sockets.In {
		if in := &l.sockets.In[id]; ready.Has(id) {
			l.drain(in)
			requests = requests || in.Audience == wire.Requests
		}
	}
	l.catchUp(requests)
}

// drain gives the machine what one socket holds, and reports whether there was any
// and whether there may be more.
//
// It reads far ahead of what a turn can send, because streams take turns in the
// machine's queues, whereas a full socket favours whoever sends most. Data may take
// a quarter of a beat. Control has no such limit: a peer's silence is judged only
// after all that it sent has been read.
func (l *Loop) drain(in *transport.Listener) (some, more bool) {
	until := mono.Never
	for range drainBatches {
		n := in.Read(l.batch)
		if n == 0 {
			return some, false
		}
		some = true
		if n >= flood && !l.napping {
			l.transport.Mute(in.ID)
		}
		opened := l.unseal(mono.Now(), n)
		l.Lock()
		now := mono.Now()
		l.router.Note(now, opened)
		l.noteAnswers(opened)
		for i := range opened {
			l.machine.Receive(now, &opened[i])
		}
		l.Unlock()
		until = min(until, now.Add(l.Env.Config.Failover.Beat/4))
		if !l.batch.Full() || in.Audience != wire.Control && mono.Now() > until {
			return true, l.batch.Full()
		}
	}
	return true, true
}

// unseal returns those of the batch's first n datagrams that are authentic.
func (l *Loop) unseal(now mono.Time, n int) []wire.Datagram {
	if n > len(l.datagrams) {
		l.datagrams = make([]wire.Datagram, 2*n)
	}
	opened := l.datagrams[:0]
	for i := range n {
		d := &l.datagrams[len(opened)]
		var data []byte
		data, d.Source = l.batch.Datagram(i)
		verdict := l.opener.Open(now, data, d)
		if verdict == seal.Opened || verdict == seal.Replayed {
			opened = opened[:len(opened)+1]
		}
		if verdict != seal.Opened && verdict != seal.ForAnother {
			l.countDrop(verdict, d)
		}
		if verdict == seal.OtherVersion {
			l.answerOutdated(now, data, d.Source)
		}
	}
	return opened
}

// advance runs with the sending lock. Offline, the machine stands still, as in a
// frozen process: silence that we could not have heard is no evidence.
// It reports whether it sent anything but control.
func (l *Loop) advance() (sentData bool) {
	if l.sockets == nil || l.machine == nil {
		l.WakeAt(mono.Now().Add(longestWait))
		return false
	}
	l.Lock()
	now := mono.Now()
	next := l.machine.Advance(now)
	l.Env.Out.Swap(l.sealing)
	roster := *l.Env.Roster
	l.Unlock()
	if l.sealing.Len() > 0 {
		sentData = l.send(now, l.sealer.Seal(l.sealing), roster)
	}
	if l.AfterSend != nil && l.AfterSend() {
		sentData = true
	}
	l.WakeAt(min(next, now.Add(longestWait)))
	return sentData
}

func (l *Loop) send(now mono.Time, bursts []seal.Burst, roster wire.Roster) (data bool) {
	for i, b := range bursts {
		data = data || b.Audience != wire.Control
		if b.Direct.IsValid() {
			l.bursts = append(l.bursts, mcast.Burst{To: b.Direct, Data: b.Data, Size: b.Size})
		} else {
			for _, to := range l.router.Find(now, b.Route, roster) {
				l.bursts = append(l.bursts, mcast.Burst{To: to, Data: b.Data, Size: b.Size})
			}
		}
		if i+1 < len(bursts) && bursts[i+1].Audience == b.Audience && bursts[i+1].Trial == b.Trial {
			continue
		}
		if b.Trial {
			_ = l.sockets.Trials.Write(l.bursts) // A trial that fails leaves its terminal on the group.
		} else if err := l.sockets.Out[b.Audience].Write(l.bursts); err != nil {
			l.onSendError(err)
		}
		l.bursts = l.bursts[:0]
	}
	return data
}
