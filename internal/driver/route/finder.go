package route

import (
	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/machine/sender"
)

// NewFinder returns the way for one terminal of this cluster to find its primary.
func NewFinder(cfg *config.Config) sender.Finder {
	if cfg.IsQuorum() {
		return sender.ByAsking()
	}
	return sender.ByGroup()
}
