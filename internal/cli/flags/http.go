package flags

import (
	"cmp"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/internal/driver/web"
)

// addHTTP gives a member its HTTP flags. The variables let a unit's drop-in set
// them without repeating the command.
func addHTTP(cmd *cobra.Command) *web.Options {
	var o web.Options
	cmd.Flags().StringVar(&o.Address, "http", cmp.Or(os.Getenv("UNDERSTUDY_HTTP"), web.Auto),
		"serve the dashboard, /metrics, /healthz and /status on `ADDR`, or off; auto is 127.0.0.1, port 7480 for the first member, 7481 for the next")
	cmd.Flags().StringSliceVar(&o.Hosts, "http-host", strings.Fields(os.Getenv("UNDERSTUDY_HTTP_HOST")),
		"answer HTTP requests for this DNS `NAME` too")
	return &o
}
