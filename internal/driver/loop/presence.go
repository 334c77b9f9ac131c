package loop

import (
	"context"

	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/pathmtu"
	"github.com/understudy-ha/understudy/internal/machine/presence"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
)

// Present wraps m, so that the process shows in `status` and answers `doctor`. A terminal
// or the upstream also keeps within what the nodes find its paths to pass.
func (l *Loop) Present(party wire.Party, name string, m machine.Machine) *presence.Machine {
	if party != wire.PartyMember {
		m = pathmtu.NewEchoer(l.Env, l.opts.Send[0], m)
	}
	return presence.New(l.Env, presence.Options{Party: party, Name: name, Version: report.Version(), Send: l.opts.Send, Host: l}, m)
}

type keyIDs struct{ data, control wire.Keyring }

func (m *monitor) publishKeys(keys seal.Keys) {
	m.inUse.Store(&keyIDs{keys.DataIDs(), keys.Control.IDs()})
}

// DataKeys returns the data keys in use.
func (l *Loop) DataKeys() wire.Keyring { return l.inUse.Load().data }

// ControlKeys returns the control keys in use.
func (l *Loop) ControlKeys() wire.Keyring { return l.inUse.Load().control }

// Joined returns a bit for each audience that the loop hears. It needs the lock.
func (l *Loop) Joined() (bits uint8) {
	if l.sockets == nil {
		return 0
	}
	for _, in := range l.sockets.In {
		bits |= 1 << in.Audience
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
