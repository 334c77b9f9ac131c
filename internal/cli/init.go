package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/internal/setup"
)

func initCommand() *cobra.Command {
	var o setup.Options
	cmd := &cobra.Command{
		Use:     "init DIR --network CIDR|IFACE --upstream HOST:PORT|URL",
		Short:   "Write the configuration and keys of a new cluster",
		Long:    "Write DIR/understudy.toml and two fresh keys. Nothing is ever overwritten.\nThe nodes are named a and b, and the arbiter x.",
		Example: "  understudy init /etc/understudy --network 10.0.0.0/24 --upstream 10.0.0.9:7400",
		Args:    takes(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			if o.Arbiters == 0 {
				return errors.New("--arbiters: a pair needs at least one")
			}
			path, err := setup.Write(args[0], o)
			if err != nil {
				return err
			}
			next := "upstream"
			if o.HTTP() {
				next = "proxy --listen ADDR"
			}
			fmt.Printf(afterInit, path, next)
			return nil
		},
	}
	cmd.Flags().StringVar(&o.Network, "network", "", "the LAN, as a subnet in `CIDR` form or an interface's name (required)")
	cmd.Flags().StringVar(&o.Upstream, "upstream", "", "the `HOST:PORT` where the upstream listens, or the URL of an HTTP server (required)")
	cmd.Flags().IntVar(&o.Arbiters, "arbiters", 1, "how many arbiters: x, then the lighter y and z")
	must(cmd.MarkFlagRequired("network"))
	must(cmd.MarkFlagRequired("upstream"))
	return cmd
}

const afterInit = `Wrote %s and, beside it, data.key and control.key.

Copy the file to every host, with the keys that the host needs. Then run:

  understudy arbiter --name x      control.key
  understudy node --name a         both keys
  understudy node --name b         both keys
  understudy %-21s data.key
  understudy publish               data.key
  understudy status                control.key

Each finds the file through --config or $UNDERSTUDY_CONFIG, or in /etc/understudy.
`
