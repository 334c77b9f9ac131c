package admin

import (
	"fmt"
	"time"

	"github.com/understudy-ha/understudy/internal/report"
)

// judgeIdempotencyKeys names what could let a caller's retry run a second time.
func judgeIdempotencyKeys(c *report.Cluster, primary *report.Member) {
	for _, n := range c.Nodes {
		if k := n.IdempotencyKeys; k != nil && k.Error != "" {
			c.Problems = append(c.Problems, fmt.Sprintf("%s cannot store idempotency keys: %s", n.Name, k.Error))
		}
	}
	if primary != nil && primary.IdempotencyKeys != nil && primary.IdempotencyKeys.Short {
		horizon := time.Duration(primary.IdempotencyKeys.Horizon) * time.Second
		c.Problems = append(c.Problems, fmt.Sprintf("idempotency keys are kept for only %v: raise limits.idempotency_bytes", horizon))
	}
}
