package loop

import (
	"context"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	checkEvery = time.Second
	// retryEvery is the pace while the network is missing or sends fail.
	retryEvery = 100 * time.Millisecond
	logEvery   = 5 * time.Second
)

// The monitor does what may block or allocate, on a goroutine of its own: it
// looks at the interface and the key files, and logs the loop's troubles.
type monitor struct {
	network network // The last look found this one.
	keys    seal.Keys
	keysErr string
	logged  [seal.Verdicts]uint64
	logAt   time.Time
	reload  chan chan struct{} // Each is closed once the files are read.
	trouble chan struct{}

	newNetwork atomic.Pointer[network]
	newKeys    atomic.Pointer[seal.Keys]
	inUse      atomic.Pointer[keyIDs]
	offline    atomic.Pointer[error]
	sendError  atomic.Pointer[error]
	dropSource atomic.Uint32 // The last bad datagram came from this IPv4 address.
}

func (m *monitor) init(keys seal.Keys) {
	m.keys, m.reload, m.trouble = keys, make(chan chan struct{}), make(chan struct{}, 1)
	m.publishKeys(keys)
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Offline returns why the loop has no sockets, or nil.
func (l *Loop) Offline() error {
	if err := l.offline.Load(); err != nil {
		return *err
	}
	return nil
}

func (l *Loop) setOffline(err error) {
	was := l.Offline()
	l.offline.Store(&err)
	switch {
	case err == nil && was != nil:
		l.opts.Logger.Info().Stringer("address", l.sockets.Addr).Str("interface", l.sockets.Interface.Name).Msg("joined the network")
	case err != nil && l.turns.Load() == 0 && l.network.err == nil: // New returns it.
	case err != nil && (was == nil || was.Error() != err.Error()):
		l.opts.Logger.Warn().Err(err).Msg("waiting for the network")
	}
}

func (l *Loop) watch(ctx context.Context) {
	for {
		wait := checkEvery
		if l.Offline() != nil {
			wait = retryEvery
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		case done := <-l.reload:
			l.keysErr = ""
			l.checkKeys()
			close(done)
		case <-l.trouble:
			time.Sleep(retryEvery)
		}
		// An interface may also be there but refuse our sockets; then try again.
		if n := l.findNetwork(); !n.same(l.network) || n.err == nil && l.Offline() != nil {
			l.network = n
			l.newNetwork.Store(&n)
			l.Kick()
		}
		l.checkKeys()
		l.logTrouble()
	}
}

// applyChanges runs on the loop's goroutine.
func (l *Loop) applyChanges() {
	if n := l.newNetwork.Swap(nil); n != nil {
		_ = l.connect(*n) // It has logged the error, and the monitor tries again.
	}
	if keys := l.newKeys.Swap(nil); keys != nil {
		l.opener.SetKeys(*keys)
		l.dataKey = keys.Data.Send
		l.sending.Lock()
		l.sealer.SetKeys(*keys)
		l.sending.Unlock()
		l.notary.Store(seal.NewNotary(*keys))
		l.publishKeys(*keys)
		l.opts.Logger.Info().Msg("reloaded the keys")
	}
}

func (l *Loop) onSendError(err error) {
	l.sendErrors.Add(1)
	if l.sendError.Load() == nil {
		first := err
		l.sendError.Store(&first)
	}
	signal(l.trouble)
}

func (l *Loop) countDrop(verdict seal.Verdict, d *wire.Datagram) {
	l.drops[verdict].Add(1)
	a := d.Source.Addr().As4()
	l.dropSource.Store(uint32(a[0])<<24 | uint32(a[1])<<16 | uint32(a[2])<<8 | uint32(a[3]))
}

// logTrouble writes at most two lines in each logEvery, however much is wrong.
func (l *Loop) logTrouble() {
	if time.Now().Before(l.logAt) {
		return
	}
	if err := l.sendError.Swap(nil); err != nil {
		l.logAt = time.Now().Add(logEvery)
		l.opts.Logger.Warn().Err(*err).Uint64("total", l.sendErrors.Load()).Msg("sends are failing")
	}
	was := l.logged
	for v := range l.logged {
		l.logged[v] = l.drops[v].Load()
	}
	if l.logged == was {
		return
	}
	l.logAt = time.Now().Add(logEvery)
	a := l.dropSource.Load()
	message := "dropped bad datagrams"
	if l.logged[seal.OtherVersion] > was[seal.OtherVersion] {
		message = "a process of this cluster speaks another version of the wire, and cannot be heard: run one release on every host"
	}
	line := l.opts.Logger.Warn().Stringer("last_from", netip.AddrFrom4([4]byte{byte(a >> 24), byte(a >> 16), byte(a >> 8), byte(a)}))
	for v, n := range l.logged {
		if n > was[v] {
			line = line.Uint64(seal.Verdict(v).String(), n-was[v])
		}
	}
	line.Msg(message)
}
