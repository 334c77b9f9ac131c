package flags

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/internal/driver/web"
)

// addHTTP gives a member its HTTP flags. The variables let a unit's drop-in set
// them without repeating the command.
func addHTTP(cmd *cobra.Command) *web.Options {
	return addHTTPFlags(cmd, cmp.Or(os.Getenv("UNDERSTUDY_HTTP"), web.Auto),
		"serve the dashboard, /metrics, /healthz and /status on `ADDR`, or off; auto is 127.0.0.1, port 7480 for the first member, 7481 for the next")
}

func addHTTPFlags(cmd *cobra.Command, address, usage string) *web.Options {
	var o web.Options
	cmd.Flags().StringVar(&o.Address, "http", address, usage)
	cmd.Flags().StringSliceVar(&o.Hosts, "http-host", strings.Fields(os.Getenv("UNDERSTUDY_HTTP_HOST")),
		"answer HTTP requests for this DNS `NAME` too")
	return &o
}

// Monitoring is where a process that is no member shows its health and metrics.
type Monitoring struct{ opts *web.Options }

// AddMonitoring gives a command the flags for that. It leaves UNDERSTUDY_HTTP alone,
// which may name the port of a member on the same host.
func AddMonitoring(cmd *cobra.Command) Monitoring {
	return Monitoring{addHTTPFlags(cmd, web.Off, "serve /metrics and /healthz on `ADDR`")}
}

// Serve serves the pages until stop is called, if the flags ask for it.
func (m Monitoring) Serve(pages http.Handler, log zerolog.Logger) (stop func(), err error) {
	server, err := web.ListenAt(*m.opts, log)
	if server == nil {
		return func() {}, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { server.Serve(ctx, pages) })
	return func() {
		cancel()
		serving.Wait()
	}, nil
}
