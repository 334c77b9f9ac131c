package queues

import (
	"testing"

	"github.com/understudy-ha/understudy/internal/wire"
)

func TestALaterItemDoesNotKeepTheFirstOut(t *testing.T) {
	r := NewRing(NewSharedPool(5<<19).For("desk"), 0)
	part := func(seq wire.Seq) Stored {
		return r.Store(&wire.Segment{Shape: wire.ItemPart, First: seq, Fragment: wire.Fragment{Length: wire.MaxBody, Digest: 1}, Data: []byte("x")})
	}
	if part(2).Refused || !part(1).Refused {
		t.Fatal("the share should hold either item, and not both")
	}
	if part(1).Refused {
		t.Fatal("the first item is refused again")
	}
}
