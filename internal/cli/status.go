package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/cli/flags"
	"github.com/understudy-ha/understudy/internal/report"
)

const (
	exitDegraded flags.ExitCode = 1
	exitDown     flags.ExitCode = 2
	exitNoAnswer flags.ExitCode = 3
)

const tableTime = time.DateTime + ".000"

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the cluster's roles, queues and swaps",
		Long: "Ask the cluster for its status, from any host with the control key.\n" +
			"Exit codes: 0 ok, 1 degraded, 2 down, 3 no answer.",
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON, one line for each answer")
	watch := cmd.Flags().Bool("watch", false, "ask again every second, until interrupted")
	return flags.WithConfig(cmd, func(ctx context.Context, cfg *config.Config, _ []string) error {
		client, err := admin.Dial(cfg)
		if err != nil {
			return err
		}
		defer client.Close()
		if *watch {
			return watchStatus(ctx, client, *asJSON)
		}
		return printStatus(ctx, os.Stdout, client, *asJSON)
	})
}

// printStatus returns an exit code if the cluster answers and is not ok.
func printStatus(ctx context.Context, w io.Writer, client *admin.Client, asJSON bool) error {
	status, err := client.Status(ctx)
	if err != nil {
		return err
	}
	if asJSON {
		err = json.NewEncoder(w).Encode(status)
	} else {
		err = writeTable(w, status)
	}
	switch {
	case err != nil || status.Health == report.OK:
		return err
	case status.Health == report.Degraded:
		return exitDegraded
	}
	return exitDown
}

// watchStatus ends with the exit code of its last answer.
func watchStatus(ctx context.Context, client *admin.Client, asJSON bool) error {
	const clearScreen = "\x1b[H\x1b[2J"
	last := exitNoAnswer
	for ticks := time.Tick(time.Second); ; {
		var page bytes.Buffer // It is drawn at once, so that the screen does not flicker.
		if !asJSON {
			before := "\n"
			if flags.IsTerminal(os.Stdout) {
				before = clearScreen
			}
			fmt.Fprintf(&page, "%s%s\n", before, time.Now().Format(time.DateTime))
		}
		err := printStatus(ctx, &page, client, asJSON)
		if ctx.Err() != nil {
			return last
		}
		if _, err := page.WriteTo(os.Stdout); err != nil {
			return err
		}
		last = 0
		if err != nil && !errors.As(err, &last) {
			last = exitNoAnswer
			fmt.Fprintln(os.Stderr, err)
		}
		select {
		case <-ctx.Done():
			return last
		case <-ticks:
		}
	}
}

// writeTable prints a status for people. An empty line starts new columns.
func writeTable(out io.Writer, c report.Cluster) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "health\t%s\n", c.Health)
	for _, problem := range c.Problems {
		fmt.Fprintf(w, "\t%s\n", printable(problem))
	}
	fmt.Fprintf(w, "failover\t%s\n", printable(c.Failover.Text))
	for _, d := range c.Differences {
		if d.Harm == "" {
			fmt.Fprintf(w, "files\tdiffer harmlessly in %s\n", printable(admin.DescribeDifference(d)))
		}
	}
	for _, path := range c.NarrowPaths() {
		fmt.Fprintf(w, "mtu\t%s\n", printable(path))
	}
	fmt.Fprintf(w, "primary\t%s\nepoch\t%d\n", nameOrNone(c.Primary), c.Epoch)
	upstream := upOrDown(c.Upstream.Up)
	if !slices.ContainsFunc(c.Nodes, func(n report.Member) bool { return n.Up }) {
		upstream = "unknown"
	}
	fmt.Fprintf(w, "upstream\t%s\n", strings.TrimSuffix(c.Upstream.Address+", "+upstream+", "+printable(c.Upstream.Version), ", "))
	writeBacklog(w, c)
	for _, n := range c.Nodes {
		if n.HookError != "" {
			fmt.Fprintf(w, "hook\tfailed on %s: %s\n", n.Name, printable(n.HookError))
		}
	}
	writeFIX(w, c)
	writeIdempotencyKeys(w, c)

	sixth := "FOLLOWING"
	if len(c.Arbiters) == 0 {
		sixth = "STANDING"
	}
	fmt.Fprintf(w, "\nNODE\tROLE\tPENDING\tSENT\tCONFIRMED\t%s\tADDRESS\tVERSION\n", sixth)
	for _, n := range c.Nodes {
		if !n.Up || n.Node == nil {
			fmt.Fprintf(w, "%s\tdown%s\t-\n", n.Name, strings.Repeat("\t-", 5))
			continue
		}
		role := string(n.Role)
		if n.Drained {
			role += ", drained"
		}
		place := nameOrNone(n.Following)
		if n.Quorum != nil {
			place = string(n.Quorum.Standing)
		}
		fmt.Fprintf(w, "%s\t%s\t%d\t%d\t%d\t%s\t%s\t%s\n", n.Name, role, n.Pending, n.Sent, n.Confirmed, place, n.Address, n.Version)
	}

	writeReplicas(w, c)

	if len(c.Arbiters) > 0 {
		fmt.Fprint(w, "\nARBITER\tSTATE\tWEIGHT\tADDRESS\tVERSION\n")
	}
	for _, a := range c.Arbiters {
		fmt.Fprintf(w, "%s\t%s\t%d\t%s\t%s\n", a.Name, upOrDown(a.Up), a.Weight, cmp.Or(a.Address, "-"), cmp.Or(a.Version, "-"))
	}

	writeProcesses(w, c)

	const shown = 10 // The JSON has them all.
	if len(c.History) > 0 {
		fmt.Fprint(w, "\nTIME\tEPOCH\tPRIMARY\tREASON\n")
	}
	for _, s := range c.History[max(0, len(c.History)-shown):] {
		fmt.Fprintf(w, "%s\t%d\t%s\t%s\n", s.Time.Local().Format(tableTime), s.Epoch, s.Primary, s.Reason)
	}
	writeSettings(w, c.Settings)
	return w.Flush()
}

func writeBacklog(w io.Writer, c report.Cluster) {
	if q := c.Quorum; q != nil {
		fmt.Fprintf(w, "backlog\t%s requests, %s\n", humanize.Comma(int64(q.Backlog)), humanize.IBytes(uint64(q.BacklogBytes)))
		fmt.Fprintf(w, "dead letters\t%s\n", humanize.Comma(int64(q.DeadLetters)))
	}
}

// writeReplicas counts in entries of the log. Nodes answer at different moments, so under load theirs differ.
func writeReplicas(w io.Writer, c report.Cluster) {
	heading := "\nREPLICA\tSTATE\tAPPLIED\tAGREED\tSNAPSHOT\n"
	for _, n := range c.Nodes {
		r := n.Replica()
		if r == nil {
			continue
		}
		state, snapshot := "running", "none"
		switch {
		case n.Quorum.Standing == report.Outsider:
			state = "not started"
		case r.Restoring:
			state = "restoring"
		case len(r.DiffersFrom) > 0:
			state = "differs from " + list(r.DiffersFrom)
		}
		if r.SnapshotAt > 0 {
			snapshot = fmt.Sprintf("%s at %d", humanize.IBytes(uint64(r.SnapshotBytes)), r.SnapshotAt)
		}
		if r.SnapshotError != "" {
			snapshot += ", and the last attempt failed"
		}
		fmt.Fprintf(w, "%s%s\t%s\t%d\t%d\t%s\n", heading, n.Name, printable(state), r.Applied, r.AgreedThrough, snapshot)
		heading = ""
	}
}

func nameOrNone(name *string) string {
	if name == nil {
		return "none"
	}
	return *name
}

func upOrDown(up bool) string {
	if up {
		return "up"
	}
	return "down"
}
