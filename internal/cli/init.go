package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/internal/cli/flags"
	"github.com/understudy-ha/understudy/internal/cli/setup"
)

func initCommand() *cobra.Command {
	var o setup.Options
	var quorum []string
	cmd := &cobra.Command{
		Use:   "init DIR --network CIDR|IFACE {--upstream HOST:PORT|URL | --service}",
		Short: "Write the configuration and keys of a new cluster",
		Long:  "Write DIR/understudy.toml and two fresh keys. Nothing is ever overwritten.\nThe nodes are named a and b, and the arbiter x, unless --quorum names others.",
		Example: "  understudy init /etc/understudy --network 10.0.0.0/24 --upstream 10.0.0.9:7400\n" +
			"  understudy init . --network 10.0.0.0/16 --upstream 10.0.0.9:7400 --quorum a=10.0.1.1,b=10.0.2.1,c=10.0.3.1\n" +
			"  understudy init . --network lo --upstream 127.0.0.1:7400 --quorum a=127.0.0.1\n" +
			"  understudy init . --service",
		Args: flags.Takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if o.Service && o.Network == "" && !cmd.Flags().Changed("quorum") {
				o.Network, quorum = "lo", []string{"a=127.0.0.1"}
			}
			switch {
			case o.Network == "":
				return errors.New("--network is required: give the LAN's subnet, or an interface's name")
			case o.Upstream == "" && !o.Service:
				return errors.New("--upstream is required, unless the nodes run a --service")
			case o.Service && len(quorum) == 0:
				return errors.New("--service: name the nodes with --quorum, or leave --network out for one node on loopback")
			}
			if n := len(quorum); cmd.Flags().Changed("quorum") && n != 1 && n != 3 && n != 5 {
				return fmt.Errorf("--quorum: name one, three or five nodes, not %d", n)
			}
			o.Quorum, err = setup.ParseNodes(quorum)
			if err != nil {
				return fmt.Errorf("--quorum: %w", err)
			}
			if o.Arbiters == 0 {
				return errors.New("--arbiters: a pair needs at least one")
			}
			if o.Deduplicates && (!o.URL() || o.FIX()) {
				return errors.New("--deduplicates: it describes an HTTP server, so give --upstream a URL")
			}
			path, err := setup.Write(args[0], o)
			if err != nil {
				return err
			}
			fmt.Printf(afterInit, path, nextSteps(o))
			return nil
		},
	}
	cmd.Flags().StringVar(&o.Network, "network", "", "the LAN, as a subnet in `CIDR` form or an interface's name")
	cmd.Flags().StringVar(&o.Upstream, "upstream", "", "the `HOST:PORT` where the upstream listens, or the URL of an HTTP server, a FIX venue or your own connector's server")
	cmd.Flags().BoolVar(&o.Service, "service", false, "the nodes of a quorum run your service, with no upstream; alone, it writes one node on loopback")
	cmd.Flags().IntVar(&o.Arbiters, "arbiters", 1, "how many arbiters: x, then the lighter y and z")
	cmd.Flags().StringSliceVar(&quorum, "quorum", nil, "write a quorum of these one, three or five `NAME=HOST[:PORT]`, which needs no multicast")
	cmd.Flags().BoolVar(&o.Deduplicates, "deduplicates", false, "the HTTP server runs each Idempotency-Key once, so any request may be repeated")
	cmd.MarkFlagsMutuallyExclusive("arbiters", "quorum")
	cmd.MarkFlagsMutuallyExclusive("service", "upstream")
	cmd.MarkFlagsMutuallyExclusive("service", "arbiters")
	return cmd
}

func nextSteps(o setup.Options) string {
	var text strings.Builder
	line := func(command, keys string) { fmt.Fprintf(&text, "  %-32s %s\n", command, keys) }
	step := func(command, keys string) { line("understudy "+command, keys) }
	node := "understudy node"
	if o.Service {
		node = "YOUR-PROGRAM"
	}
	for _, n := range o.Quorum {
		line(node+" --name "+n.Name, "both keys")
	}
	if len(o.Quorum) == 0 {
		step("arbiter --name x", "control.key")
		step("node --name a", "both keys")
		step("node --name b", "both keys")
	}
	switch {
	case o.Service:
	case o.HTTP():
		step("proxy --listen ADDR", "terminal.key")
	case o.FIX():
		step("feed --follow", "terminal.key")
	case o.URL():
		text.WriteString("  (run your own node program, which has the connector, in place of `understudy node`)\n")
	default:
		step("upstream", "data.key")
	}
	step("publish", "terminal.key")
	step("status", "control.key")
	return text.String()
}

const afterInit = `Wrote %s and, beside it, data.key and control.key.

Give each terminal a key of its own, which its host keeps as terminal.key:

  understudy keys issue NAME --out FILE

Copy the file to every host, with the keys that the host needs. Then run:

%s
Each finds the file through --config or $UNDERSTUDY_CONFIG, or in /etc/understudy.
`
