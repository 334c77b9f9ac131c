package cli

import (
	"context"
	"errors"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/cli/flags"
	"github.com/understudy-ha/understudy/internal/driver/daemon"
	"github.com/understudy-ha/understudy/internal/driver/vitals"
	"github.com/understudy-ha/understudy/internal/httpgw/proxy"
)

func proxyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "proxy --listen ADDR",
		Short: "Take requests over HTTP",
		Long: "Take requests over HTTP. All but reads need an Idempotency-Key. The header\n" +
			"Understudy-Outcome says replied, not-sent, rejected or unknown.\n" +
			"It listens at once, and answers 503 until it has reached its cluster.\n" +
			"SIGTERM makes it answer the requests under way before it stops.\n\n" +
			"With --token-file, callers send \"Authorization: Bearer TOKEN\", which is not passed on.\n" +
			"The token has at least 16 characters. Its file and the TLS key must be closed to other\n" +
			"users. A changed token or certificate is taken up within a second, if it can be used.\n\n" +
			"Without a token, any program on the host may send, but no web page. The proxy then\n" +
			"refuses a Host other than localhost or a loopback address, and a request with Origin,\n" +
			"Referer, a Sec-Fetch-Site other than none, or a browser's Cookie.",
		Example: "  understudy proxy --listen 127.0.0.1:8080\n" +
			"  curl -H 'Idempotency-Key: till-7-sale-1' --json '{\"cents\":450}' http://127.0.0.1:8080/charges",
	}
	var o proxy.Options
	f := cmd.Flags()
	f.StringVar(&o.Listen, "listen", "", "the `ADDR` to serve, as HOST:PORT; beyond loopback it needs TLS and a token (required)")
	f.StringVar(&o.Certificate, "tls-cert", "", "serve HTTPS with the certificate in `FILE`")
	f.StringVar(&o.Key, "tls-key", "", "the `FILE` with the certificate's key")
	f.StringVar(&o.TokenFile, "token-file", "", "take only requests that bear the token in `FILE`")
	f.StringVar(&o.Name, "name", "", "the terminal's `NAME` (default that in its key, or else the host's)")
	useKey := addKeyFlag(cmd)
	f.IntVar(&o.MaxRequests, "max-requests", 1024, "how many requests may lack an outcome, even past --timeout; more are refused")
	f.DurationVar(&o.Timeout, "timeout", 0, "how long to wait for an outcome (default connector.retry_for plus 5s, or else 30s)")
	flags.Must(cmd.MarkFlagRequired("listen"))
	monitoring := flags.AddMonitoring(cmd)
	check := func(cfg *config.Config) error {
		if _, err := useKey(cfg); err != nil {
			return err
		}
		return errors.Join(flags.CheckTerminalKey(cfg), o.CheckFiles())
	}
	run := func(ctx context.Context, cfg *config.Config, log zerolog.Logger) error {
		// The proxy reads its key only after it has told systemd that it has started.
		if err := check(cfg); err != nil {
			return err
		}
		o.Logger, o.Ready = log, daemon.NotifyReady
		o.Monitor = new(vitals.Monitor)
		stop, err := monitoring.Serve(o.Monitor, o.Logger)
		if err != nil {
			return err
		}
		defer stop()
		return proxy.Run(ctx, cfg, o)
	}
	return flags.AsService(cmd, flags.Service{Check: check, Run: run})
}
