package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/cli/flags"
	"github.com/understudy-ha/understudy/internal/fixwire"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/report"
)

var errNoVenue = errors.New("this cluster's upstream is not a FIX venue: upstream.url would start with fix:// or fixs://")

func fixCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fix",
		Short: "Steer and audit the session with a FIX venue",
		Args:  flags.Takes(0, 0),
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		withVenue(&cobra.Command{Use: "logout", Short: "Log the session out, and keep it so"}, func(ctx context.Context, client *admin.Client) error {
			return client.Set(ctx, "", settings.FIXLogoutKey, "true")
		}),
		withVenue(&cobra.Command{Use: "logon", Short: "Let the session log on again"}, func(ctx context.Context, client *admin.Client) error {
			return client.Set(ctx, "", settings.FIXLogoutKey, "false")
		}),
		withVenue(&cobra.Command{Use: "new-period", Short: "Start again from number 1, once the venue has reset its numbers"}, startPeriod),
		auditCommand(),
	)
	return cmd
}

func withVenue(cmd *cobra.Command, give func(context.Context, *admin.Client) error) *cobra.Command {
	cmd.Args = flags.Takes(0, 0)
	return flags.WithConfig(cmd, func(ctx context.Context, cfg *config.Config, _ []string) error {
		if !cfg.Upstream.IsFIX() {
			return errNoVenue
		}
		return order(ctx, cfg, give)
	})
}

func startPeriod(ctx context.Context, client *admin.Client) error {
	generation, err := client.NewPeriod(ctx)
	if err == nil {
		fmt.Printf("generation %d has begun\n", generation)
	}
	return err
}

func auditCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "audit", Short: "Print every message of the session, and every request that a node refused"}
	node := cmd.Flags().String("node", "", "ask the node of this `NAME` (default the primary)")
	asJSON := cmd.Flags().Bool("json", false, "print JSON, one line for each")
	return withVenue(cmd, func(ctx context.Context, client *admin.Client) error {
		out := bufio.NewWriter(os.Stdout)
		var failure error
		err := client.Audit(ctx, *node, func(r report.AuditRecord) bool {
			failure = writeAuditRecord(out, r, *asJSON)
			return failure == nil
		})
		return errors.Join(err, cmp.Or(failure, out.Flush()))
	})
}

func writeAuditRecord(w io.Writer, r report.AuditRecord, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(w).Encode(struct {
			report.AuditRecord
			Message string `json:"message"`
		}{r, string(r.Message)})
	}
	// A bar in a value must not read as the end of a field.
	message := fixwire.AppendEscaped(nil, r.Message)
	if bytes.IndexByte(message, 1) >= 0 {
		message = []byte(showFields.Replace(string(message)))
	}
	_, err := fmt.Fprintf(w, "%s\t%s\t%s.%d\t%s\t%s\t%s\n", r.Time.Format("2006-01-02T15:04:05.000000Z"), r.Direction, r.Period, r.Number,
		fixwire.AppendEscaped(nil, []byte(r.Terminal)), message, fixwire.AppendEscaped(nil, []byte(r.Reason)))
	return err
}

var showFields = strings.NewReplacer("|", `\x7c`, "\x01", "|")

// writeFIX adds the primary's session to the text of status.
func writeFIX(w io.Writer, c report.Cluster) {
	for _, n := range c.Nodes {
		if n.Node == nil || n.Name != nameOrNone(c.Primary) || n.FIX == nil {
			continue
		}
		s := n.FIX
		fmt.Fprintf(w, "FIX session\t%s, period %s, next out %d, last in %d; %s kept\n",
			s.State, s.Period, s.NextOut, s.LastIn, humanize.IBytes(uint64(s.KeptBytes)))
	}
}
