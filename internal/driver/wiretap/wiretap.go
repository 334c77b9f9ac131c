// Package wiretap is for tools that diagnose a cluster. Unlike a party, a tap opens
// whatever its keys allow, whoever it is for, and reports what it cannot open.
package wiretap

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/route"
	"github.com/understudy-ha/understudy/internal/driver/transport"
	"github.com/understudy-ha/understudy/internal/keyring"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/mcast"
)

const (
	batchSize = 64
	// lookEvery is how soon a Listen notices that its context has ended.
	lookEvery = 50 * time.Millisecond
)

// HeldKeys loads the keys that this host holds. It fails if it holds none. A
// terminal's key is loaded only if there is no data key.
func HeldKeys(cfg *config.Config) (keys seal.Keys, err error) {
	var dataErr, controlErr error
	keys.Data, dataErr = keyring.Load("keys.data", cfg.Keys.Data)
	keys.Control, controlErr = keyring.Load("keys.control", cfg.Keys.Control)
	if NotOurs(dataErr) {
		var err error
		keys.Terminal, err = keyring.LoadTerminal(cfg.Keys.Terminal)
		if !NotOurs(err) {
			dataErr = err
		}
	}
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
	if keys.Terminal.Issued() {
		groups = append(groups, wire.Requests, wire.Responses)
	}
	if keys.Control.Send != (seal.Key{}) {
		groups = append(groups, wire.Control)
	}
	return groups
}

// A Tap belongs to one goroutine.
type Tap struct {
	transport.Link
	// Out holds what the next Flush sends.
	Out *wire.Outbox

	// With an issued key, its address on the control group differs from that on the others.
	self, trusted wire.Address
	transport     transport.Transport
	router        route.Router
	sockets       *transport.Sockets
	batch         *mcast.Batch
	opener        *seal.Opener
	sealer        *seal.Sealer
}

// Open joins the groups. A quorum has none, so there a tap hears only the answers
// to what it sends.
func Open(cfg *config.Config, keys seal.Keys, groups []wire.Audience) (_ *Tap, err error) {
	t := &Tap{router: route.New(cfg, netip.AddrPort{}), batch: mcast.NewBatch(batchSize)}
	if len(groups) == 0 {
		groups = []wire.Audience{wire.Control} // It opens nothing, but shows what the kernel grants a socket.
	}
	t.transport, err = transport.New(cfg)
	if err != nil {
		return nil, err
	}
	t.Link, err = t.transport.Link()
	if err == nil {
		send := append(slices.Clip(groups), wire.Forwards)
		if !slices.Contains(send, wire.Requests) {
			send = append(send, wire.Requests) // AskForResponses needs it.
		}
		t.NoOffload = true // A path must be seen to carry each datagram as it is.
		t.sockets = transport.NewSockets(t.transport, t.Link)
		err = t.sockets.Open(t.router.Endpoints(t.Addr, groups, send), wire.Everyone)
	}
	if err != nil {
		t.transport.Close()
		return nil, err
	}
	var salt wire.Salt
	_, _ = rand.Read(salt[:]) // It cannot fail.
	t.self, t.trusted = keys.Self(salt).Address(), salt.Sender(wire.Terminal{}).Address()
	t.opener, t.sealer = seal.NewOpener(cfg.Cluster, salt, keys), seal.NewSealer(cfg.Cluster, salt, keys)
	t.Out = wire.NewOutbox(t.sealer.OutboxSize(max(min(cfg.Network.MTU, t.Interface.MTU), wire.MinDatagram+wire.IPOverhead)))
	for _, a := range groups {
		t.opener.Overhear[a] = true
	}
	return t, nil
}

// Close leaves the groups.
func (t *Tap) Close() {
	t.sockets.Close()
	t.transport.Close()
}

// Buffer returns the receive buffer that the kernel grants.
func (t *Tap) Buffer() int { return t.sockets.Buffer() }

// Missed returns how many datagrams came while the tap had no room for them.
func (t *Tap) Missed() uint64 { return t.sockets.Drops() }

// Flush sends what is in Out.
func (t *Tap) Flush() (err error) {
	for _, b := range t.sealer.Seal(t.Out) {
		for _, to := range t.router.Find(0, b.Route, nil) {
			if failure := t.sockets.Out[b.Audience].Write([]mcast.Burst{{To: to, Data: b.Data, Size: b.Size}}); failure != nil {
				err = fmt.Errorf("send to %s: %w", to, failure)
			}
		}
	}
	return err
}

// AskForResponses has the nodes copy to the tap, for a few seconds, the responses
// that its key allows it to read. Otherwise they go by unicast, out of its hearing.
func (t *Tap) AskForResponses() error {
	t.Out.Add(wire.Route{Audience: wire.Requests}, wire.KindListen, nil)
	return t.Flush()
}

// Heard is one datagram. Its records are there only if it was opened, and are
// valid only during the call.
type Heard struct {
	wire.Datagram
	Group   wire.Audience
	Verdict seal.Verdict
	Answers bool // It is addressed to the tap.
}

// Listen passes on each datagram that comes in the given time, or until ctx ends.
func (t *Tap) Listen(ctx context.Context, period time.Duration, each func(*Heard)) {
	var h Heard
	for end := time.Now().Add(period); ctx.Err() == nil && time.Now().Before(end); {
		t.transport.SetDeadline(time.Now().Add(min(time.Until(end), lookEvery)))
		ready, _ := t.transport.Wait()
		for _, in := range t.sockets.In {
			if !ready.Has(in.ID) {
				continue
			}
			for i := range in.Read(t.batch) {
				var data []byte
				h = Heard{Group: in.Audience}
				data, h.Source = t.batch.Datagram(i)
				h.Verdict = t.opener.Open(mono.Now(), data, &h.Datagram)
				h.Answers = h.To == t.self || h.To == t.trusted
				if h.Verdict != seal.ForAnother {
					each(&h)
				}
			}
		}
	}
}
