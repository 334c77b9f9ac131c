package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/understudy-ha/understudy/config"
)

// A mode is all that differs, for an operator, between a pair and a quorum.
type mode struct {
	noPrimary error // It says how to get one.
	noChange  error // It is nil where members may be added and removed.
	noBacklog error // It is nil where nodes keep requests.

	// names returns the names of the nodes and then those of the arbiters, as nameSource has them.
	names      func(context.Context) ([]string, error)
	nameSource string
	// asked says where a question went, through the given interface.
	asked func(iface string) string
}

func (c *Client) chooseMode(cfg *config.Config) mode {
	if cfg.IsQuorum() {
		return c.quorumMode(cfg)
	}
	return pairMode(cfg)
}

func pairMode(cfg *config.Config) mode {
	return mode{
		noPrimary:  errors.New("no node is primary; use promote"),
		noBacklog:  errors.New("a pair stores no requests; only a quorum has a backlog and dead letters"),
		noChange:   errors.New("a pair's members are those in its file; only a quorum's can be changed while it runs"),
		names:      func(context.Context) ([]string, error) { return memberNames(cfg, nil), nil },
		nameSource: "file",
		asked:      func(iface string) string { return fmt.Sprintf("on %s through %s", cfg.Network.ControlGroup, iface) },
	}
}

func (c *Client) quorumMode(cfg *config.Config) mode {
	return mode{
		noPrimary: errors.New("no node is primary; an election needs a majority of the voters"),
		names: func(ctx context.Context) ([]string, error) {
			answers, err := c.survey(ctx, hasPrimary)
			return memberNames(cfg, rosterOf(answers)), err
		},
		nameSource: "quorum",
		asked: func(iface string) string {
			return fmt.Sprintf("through %s: asked the nodes at %v, each on the port after that", iface, cfg.NodeHosts())
		},
	}
}
