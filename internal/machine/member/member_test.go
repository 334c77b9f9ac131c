package member

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/wire"
)

func TestARecordingOfAReplacedProcessDoesNotBringItBack(t *testing.T) {
	cfg := &config.Config{
		Failover: config.Failover{Beat: time.Millisecond, PrimaryMisses: 5, BackupMisses: 20},
		Nodes:    []config.Node{{Name: "a"}, {Name: "b"}},
	}
	m := New(machine.Env{Config: cfg, Rand: rand.New(rand.NewPCG(1, 1)), Out: wire.NewOutbox(1472)}, "a", time.Unix(1, 0))
	silence := func() {
		for range 10 {
			m.Beat(m.beatAt)
		}
	}
	hello := func() *wire.Hello { return &wire.Hello{Name: []byte("b"), Echoes: []wire.Challenge{m.Challenge()}} }
	admits := func(from wire.Sender, h *wire.Hello) bool {
		return m.admit(&wire.Datagram{Header: wire.Header{Sender: from}}, h) != nil
	}
	first, second := wire.Sender{1}, wire.Sender{2}
	silence()
	recording := hello()
	if !admits(first, recording) {
		t.Fatal("the first process was not admitted")
	}
	silence()
	if !admits(second, hello()) {
		t.Fatal("the second process was not admitted")
	}
	silence()
	if admits(first, recording) {
		t.Error("the recording was admitted")
	}
	if !admits(first, hello()) {
		t.Error("the first process was not admitted, though it lives")
	}
}
