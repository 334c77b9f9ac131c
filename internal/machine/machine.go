// Package machine is the parent of the protocol's state machines, one for each
// party. They have no sockets, clocks, goroutines or logs, so that the binary and
// the simulator run the same code.
package machine

import (
	"encoding/binary"
	"math/rand/v2"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A Machine is one party's protocol logic. Its driver passes it every datagram
// that has arrived, calls Advance, and then sends what is in the outbox. It also
// calls Advance after any other input, and at the time that Advance returned.
type Machine interface {
	Receive(now mono.Time, d *wire.Datagram)
	Advance(now mono.Time) (next mono.Time)
}

// Env is what a driver gives a machine at the start.
type Env struct {
	Config *config.Config
	Self   wire.Sender
	// Terminal is who the process is, if it is a terminal.
	Terminal wire.Terminal
	Rand     *rand.Rand // It is unpredictable outside the simulator.
	Out      *wire.Outbox
	// Roster is where a machine tells its driver of nodes that the file may lack.
	// It replaces the slice, and never changes one.
	Roster *wire.Roster
	// Vouch makes a voucher with the data key. Only a quorum's node uses it.
	Vouch func(quorum uint64) wire.Voucher
}

// RandomID returns 128 random bits.
func RandomID(r *rand.Rand) (id [16]byte) {
	binary.BigEndian.PutUint64(id[:], r.Uint64())
	binary.BigEndian.PutUint64(id[8:], r.Uint64())
	return id
}

// RandomSalt returns a salt for a new process.
func RandomSalt(r *rand.Rand) wire.Salt {
	id := RandomID(r)
	return wire.Salt(id[:])
}

// Keepalive is how often a terminal shows that its streams live.
func (e Env) Keepalive() time.Duration { return min(e.Config.Upstream.StreamTimeout/10, time.Second) }

// Send emits one record.
func (e Env) Send(route wire.Route, kind wire.Kind, record interface{ AppendTo([]byte) []byte }) {
	e.Out.Add(route, kind, record.AppendTo(e.Out.Scratch()))
}
