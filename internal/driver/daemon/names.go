package daemon

import (
	"fmt"
	"slices"

	"github.com/understudy-ha/understudy/config"
)

// A Kind is the nodes or the arbiters.
type Kind string

// These are the kinds of member.
const (
	Node    Kind = "node"
	Arbiter Kind = "arbiter"
)

// Names lists the file's members of this kind, in order.
func (k Kind) Names(cfg *config.Config) (names []string) {
	if k == Node {
		for _, n := range cfg.Nodes {
			names = append(names, n.Name)
		}
		return names
	}
	for _, a := range cfg.Arbiters {
		names = append(names, a.Name)
	}
	return names
}

// Find returns the place of the named member among those of its kind.
func (k Kind) Find(cfg *config.Config, name string) (int, error) {
	names := k.Names(cfg)
	i := slices.Index(names, name)
	if i < 0 {
		return 0, fmt.Errorf("no %s is named %q: the file has %q", k, name, names)
	}
	return i, nil
}
