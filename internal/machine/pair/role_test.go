package pair_test

import (
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/arbitration"
	"github.com/understudy-ha/understudy/internal/machine/pair"
)

func TestAPrimaryThatRestartsAtOnceCountsAsLost(t *testing.T) {
	env, started, c := newEnvs(), time.Unix(1, 0), new(members)
	startNode := func(name string) (*pair.Machine, *party) {
		n := pair.New(env(), c.now, pair.Options{Name: name, Started: started})
		return n, &party{Machine: n, member: n.Member}
	}
	x := arbitration.New(env(), "x", started)
	a, first := startNode("a")
	c.up = []*party{first, {Machine: x, member: x.Member}}
	c.run(500 * time.Millisecond)
	b, second := startNode("b")
	c.up = append(c.up, second)
	c.run(500 * time.Millisecond)
	if !a.Primary() {
		t.Fatal("the first node is not primary")
	}
	_, c.up[0] = startNode("a")
	c.run(500 * time.Millisecond)
	if !b.PredecessorLost() {
		t.Errorf("the node that heard the primary is %s, and does not take that for lost", b.Role())
	}

	// A node that starts afterwards knows nothing of how the last primary ended.
	a, first = startNode("a")
	c.up = []*party{first, c.up[1]}
	c.run(500 * time.Millisecond)
	if !a.Primary() || a.PredecessorLost() {
		t.Errorf("the node that heard no primary is %s, and takes one for lost: %v", a.Role(), a.PredecessorLost())
	}
}
