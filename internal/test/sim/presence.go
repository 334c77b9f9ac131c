package sim

import (
	"slices"

	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/pathmtu"
	"github.com/understudy-ha/understudy/internal/machine/presence"
	"github.com/understudy-ha/understudy/internal/wire"
)

const version = "simulated"

// present puts the presence layer around the machine of a party that is no node.
func (h *host) present(env machine.Env, party wire.Party, send wire.Audience, m machine.Machine) machine.Machine {
	if party != wire.PartyMember {
		m = pathmtu.NewEchoer(env, send, m)
	}
	return presence.New(env, presence.Options{Party: party, Name: h.name, Version: version, Send: []wire.Audience{send}, Host: h}, m)
}

// DataKeys implements presence.Host. No key is rotated here, so any one id will do.
func (*host) DataKeys() wire.Keyring { return wire.Keyring{Current: 1} }

// Joined implements presence.Host.
func (h *host) Joined() uint8 { return uint8(h.hears) }

// checkPresence holds what a node has heard of the others against what they are.
func (n *nodeParty) checkPresence() {
	w := n.w
	for _, p := range n.assembled.Others() {
		terminal := p.Party == wire.PartyTerminal && slices.ContainsFunc(w.hosts, func(h *host) bool { return h.name == p.Name })
		mayLie := w.hostile != nil && p.Name == w.hostile.name // Nothing vouches for a release.
		if !terminal && p.Party != wire.PartyUpstream || p.Version != version && !mayLie || !p.Issued && p.Data != n.DataKeys() {
			w.fail("%s has heard of %+v, which is no process here", n.name, p)
		}
		w.mark("presence heard")
	}
}
