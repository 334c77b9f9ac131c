package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/understudy-ha/understudy/internal/report"
)

// writeIdempotencyKeys describes the primary's table of keys, or its upstream's, if that is in use.
func writeIdempotencyKeys(w io.Writer, c report.Cluster) {
	for _, n := range c.Nodes {
		if n.Node == nil || n.Name != nameOrNone(c.Primary) || n.IdempotencyKeys == nil || n.IdempotencyKeys.Attempts == 0 {
			continue
		}
		k := n.IdempotencyKeys
		fmt.Fprintf(w, "idempotency keys\t%s attempts, %s, horizon %v\n",
			humanize.Comma(int64(k.Attempts)), humanize.IBytes(uint64(k.Bytes)), time.Duration(k.Horizon)*time.Second)
	}
}
