package sender

import "github.com/understudy-ha/understudy/internal/wire"

// onRevoked ends every stream. Any that is opened later ends in the same way, when
// a node answers its open.
func (m *Machine) onRevoked() {
	for e := range m.uplink.ends.All() {
		if e.phase == closing {
			e.onClosed()
		} else {
			e.owner.OnRefused(wire.RefusedRevoked)
		}
	}
}
