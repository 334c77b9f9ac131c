package loop

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/outdated"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/mcast"
)

// answerOutdated lets a node tell a terminal of an older release to upgrade.
func (l *Loop) answerOutdated(now mono.Time, datagram []byte, source netip.AddrPort) {
	if !slices.Contains(l.opts.Send, wire.Responses) {
		return
	}
	if l.outdated == nil {
		l.Lock()
		l.outdated = outdated.New(machine.RandomID(l.Env.Rand))
		l.Unlock()
	}
	reply := l.outdated.Answer(now, l.dataKey[:], datagram)
	if reply == nil {
		return
	}
	// A pair's terminal listens to the response group, and a quorum's where it sends from.
	to := cmp.Or(l.Env.Config.Network.ResponseGroup, source)
	l.sending.Lock()
	defer l.sending.Unlock()
	_ = l.sockets.Out[wire.Responses].Write([]mcast.Burst{{To: to, Data: reply, Size: len(reply)}}) // It will ask again.
}
