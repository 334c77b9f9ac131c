package loop

import (
	"context"
	"net/netip"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/presence"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
)

// Present wraps m, so that the process shows in `status` and answers `doctor`.
func (l *Loop) Present(party wire.Party, name string, m machine.Machine) *presence.Machine {
	return presence.New(l.Env, presence.Options{Party: party, Name: name, Version: report.Version(), Send: l.opts.Send, Host: l}, m)
}

type keyIDs struct{ data, control wire.Keyring }

func (m *monitor) publishKeys(keys seal.Keys) {
	m.inUse.Store(&keyIDs{keys.Data.IDs(), keys.Control.IDs()})
}

// DataKeys returns the data keys in use.
func (l *Loop) DataKeys() wire.Keyring { return l.inUse.Load().data }

// ControlKeys returns the control keys in use.
func (l *Loop) ControlKeys() wire.Keyring { return l.inUse.Load().control }

// Joined returns a bit for each audience that the loop hears. It needs the lock.
func (l *Loop) Joined() (bits uint8) {
	for a := range wire.Audiences {
		if l.sockets != nil && l.sockets.in[a] != nil {
			bits |= 1 << a
		}
	}
	return bits
}

// Reload reads the key files now, and returns once it has. They are read every
// second anyway.
func (l *Loop) Reload(ctx context.Context) {
	done := make(chan struct{})
	select {
	case l.reload <- done:
		<-done
	case <-ctx.Done():
	}
}

// Destination returns where datagrams for an audience go.
func Destination(cfg *config.Config, a wire.Audience) netip.AddrPort { return destination(cfg, a) }
