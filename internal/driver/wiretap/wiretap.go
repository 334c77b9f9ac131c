// Package wiretap is for tools that diagnose a cluster. Unlike a party, a tap opens
// whatever its keys allow, whoever it is for, and reports what it cannot open.
package wiretap

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/loop"
	"github.com/understudy-ha/understudy/internal/driver/route"
	"github.com/understudy-ha/understudy/internal/keyring"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/mcast"
)

const (
	batchSize   = 64
	maxDatagram = 9000
	// lookEvery is how soon a Listen notices that its context has ended.
	lookEvery = 50 * time.Millisecond
)

// HeldKeys loads the keys that this host holds. It fails if it holds none.
func HeldKeys(cfg *config.Config) (keys seal.Keys, err error) {
	var dataErr, controlErr error
	keys.Data, dataErr = keyring.Load("keys.data", cfg.Keys.Data)
	keys.Control, controlErr = keyring.Load("keys.control", cfg.Keys.Control)
	if dataErr == nil && NotOurs(controlErr) || controlErr == nil && NotOurs(dataErr) {
		return keys, nil
	}
	return keys, errors.Join(dataErr, controlErr)
}

// NotOurs reports whether a key failed to load because this host or user is not meant to have it.
func NotOurs(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)
}

// Groups returns the multicast groups that the keys open.
func Groups(keys seal.Keys) (groups []wire.Audience) {
	if keys.Data.Send != (seal.Key{}) {
		groups = append(groups, wire.Requests, wire.Confirms, wire.Responses)
	}
	if keys.Control.Send != (seal.Key{}) {
		groups = append(groups, wire.Control)
	}
	return groups
}

// A Tap belongs to one goroutine.
type Tap struct {
	Interface *net.Interface
	Address   netip.Addr
	Self      wire.Address
	// Out holds what the next Flush sends.
	Out *wire.Outbox

	cfg    *config.Config
	in     [wire.Audiences]*mcast.Socket
	out    *mcast.Socket
	poller *mcast.Poller
	batch  *mcast.Batch
	opener *seal.Opener
	sealer *seal.Sealer
	book   *route.Book // Nil for a pair.
}

// Open joins the groups. A quorum has none, so there a tap hears only the answers
// to what it sends.
func Open(cfg *config.Config, keys seal.Keys, groups []wire.Audience) (_ *Tap, err error) {
	t := &Tap{cfg: cfg, batch: mcast.NewBatch(batchSize, maxDatagram)}
	t.Interface, t.Address, err = cfg.Interface()
	if err != nil {
		return nil, err
	}
	t.poller, err = mcast.NewPoller()
	if err != nil {
		return nil, err
	}
	var self wire.Sender
	_, _ = rand.Read(self[:]) // It cannot fail.
	t.Self, t.opener, t.sealer = self.Address(), seal.NewOpener(cfg.Cluster, self, keys), seal.NewSealer(cfg.Cluster, self, keys)
	t.Out = wire.NewOutbox(max(min(cfg.Network.MTU, t.Interface.MTU)-wire.IPOverhead, wire.MinDatagram))
	options := mcast.Options{Interface: t.Interface, Buffer: cfg.Network.SocketBuffer, NoOffload: true}
	t.out, err = mcast.Bind(netip.AddrPortFrom(t.Address, 0), options)
	if cfg.IsQuorum() && err == nil {
		t.book, t.in[0], groups = route.NewBook(cfg, netip.AddrPort{}), t.out, nil
		err = t.poller.Watch(t.out, 0)
	}
	for _, a := range groups {
		if err == nil {
			t.in[a], err = mcast.Join(loop.Destination(cfg, a), nil, options)
		}
		t.opener.Overhear[a] = true
		if err == nil {
			err = t.poller.Watch(t.in[a], int(a))
		}
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Close leaves the groups.
func (t *Tap) Close() {
	for _, s := range t.in {
		if s != nil && s != t.out {
			s.Close()
		}
	}
	if t.out != nil {
		t.out.Close()
	}
	t.poller.Close()
}

// Buffer returns the receive buffer that the kernel grants.
func (t *Tap) Buffer() int { return t.out.Buffer() }

// Missed returns how many datagrams came while the tap had no room for them.
func (t *Tap) Missed() (n uint64) {
	for _, s := range t.in {
		if s != nil {
			n += s.Drops()
		}
	}
	return n
}

// Flush sends what is in Out.
func (t *Tap) Flush() (err error) {
	for _, b := range t.sealer.Seal(t.Out) {
		hosts := []netip.AddrPort{loop.Destination(t.cfg, b.Audience)}
		if t.book != nil {
			hosts = t.book.Find(0, b.Route, nil)
		}
		for _, to := range hosts {
			if failure := t.out.Write([]mcast.Burst{{To: to, Data: b.Data, Size: b.Size}}); failure != nil {
				err = fmt.Errorf("send to %s: %w", to, failure)
			}
		}
	}
	return err
}

// Heard is one datagram. Its records are there only if it was opened, and are
// valid only during the call.
type Heard struct {
	wire.Datagram
	Group   wire.Audience
	Verdict seal.Verdict
}

// Listen passes on each datagram that comes in the given time, or until ctx ends.
func (t *Tap) Listen(ctx context.Context, period time.Duration, each func(*Heard)) {
	var h Heard
	for end := time.Now().Add(period); ctx.Err() == nil && time.Now().Before(end); {
		t.poller.SetDeadline(time.Now().Add(min(time.Until(end), lookEvery)))
		ready, _ := t.poller.Wait()
		for a, s := range t.in {
			if s == nil || !ready.Has(a) {
				continue
			}
			for i := range s.Read(t.batch) {
				var data []byte
				h = Heard{Group: wire.Audience(a)}
				data, h.Source = t.batch.Datagram(i)
				h.Verdict = t.opener.Open(data, &h.Datagram)
				if t.book != nil && h.Verdict != seal.Junk {
					h.Group = h.Audience
				}
				if h.Verdict != seal.ForAnother {
					each(&h)
				}
			}
		}
	}
}
