package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/backup"
	"github.com/understudy-ha/understudy/internal/cli/flags"
	"github.com/understudy-ha/understudy/internal/driver/daemon"
	"github.com/understudy-ha/understudy/internal/machine/quorum"
	"github.com/understudy-ha/understudy/internal/report"
)

// flushTime lets a follower write what the primary has just committed.
const flushTime = 100 * time.Millisecond

var errNoQuorum = errors.New("only a quorum has state to back up and restore: a pair's nodes keep no requests")

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write a quorum's state to a file",
		Long: "Write a quorum's log, its replicated state and its settings to one file. Run it on a\n" +
			"node's host; the node may be serving or stopped. The file holds requests in the clear,\n" +
			"and neither the keys nor the configuration.",
		Args: flags.Takes(1, 1),
	}
	name, state := addStateFlags(cmd, "the node's `NAME`, if several keep their state on this host")
	return flags.WithConfig(cmd, func(ctx context.Context, cfg *config.Config, args []string) error {
		if !cfg.IsQuorum() {
			return errNoQuorum
		}
		dir, err := findLog(cfg, *name, *state)
		if err != nil {
			return err
		}
		known := askCommit(ctx, cfg)
		info, err := backup.Take(ctx, dir, args[0], known)
		if err != nil {
			return fmt.Errorf("cannot back up %s: %w", dir, err)
		}
		fmt.Printf("%s has %s\nIt holds requests in the clear: guard it as you do the nodes' disks.\n", args[0], describeBackup(info))
		if !info.Complete {
			fmt.Fprintln(os.Stderr, "warning:", describeGap(info, known))
		}
		return nil
	})
}

func addStateFlags(cmd *cobra.Command, nameUsage string) (name, state *string) {
	name = cmd.Flags().String("name", "", nameUsage)
	state = cmd.Flags().String("state", "", "the node's state `DIR`, if that is not where the node or its unit keeps it")
	flags.Must(cmd.RegisterFlagCompletionFunc("name", flags.CompleteNames(daemon.Node)))
	flags.Must(cmd.MarkFlagDirname("state"))
	return name, state
}

func describeBackup(i backup.Info) string {
	return fmt.Sprintf("quorum %016x as of %s, entry %d, with a backlog of %d and %d dead letters",
		i.Quorum, i.Taken.UTC().Format(time.RFC3339), i.Index, i.Backlog, i.DeadLetters)
}

// describeGap says why a backup may lack requests that were accepted.
func describeGap(i backup.Info, known quorum.Commit) string {
	switch {
	case known.Term == 0:
		return "no primary answered, so another node may have accepted requests that this one lacks: back up the others too"
	case known.Quorum != 0 && known.Quorum != i.Quorum:
		return fmt.Sprintf("this node's log is not that of quorum %016x, which serves now: back up another for the latest state", known.Quorum)
	}
	return fmt.Sprintf("this node is stopped or behind, and lacks the primary's entry %d: back up another for the latest state", known.Index)
}

// stateDirs returns where a node keeps its state when it is started by hand, and then under systemd.
func stateDirs(cfg *config.Config, n config.Node) []string {
	if n.State != "" {
		return []string{n.State}
	}
	return slices.Compact(append([]string{cfg.StateDir(n.Name)}, cfg.OtherStateDirs(n.Name)...))
}

// logsOf returns the state directories on this host in which the named node, or any, has a log.
func logsOf(cfg *config.Config, name string) (found []string, _ error) {
	for _, n := range cfg.Nodes {
		for _, dir := range stateDirs(cfg, n) {
			_, err := os.Stat(filepath.Join(dir, quorum.LogDir))
			switch {
			case name != "" && n.Name != name, errors.Is(err, fs.ErrNotExist):
			case err != nil:
				return nil, fmt.Errorf("%w: run this as root, or as the node's user", err)
			default:
				found = append(found, dir)
			}
		}
	}
	return found, nil
}

// findLog returns the state directory to back up.
func findLog(cfg *config.Config, name, state string) (string, error) {
	if state != "" {
		_, err := os.Stat(filepath.Join(state, quorum.LogDir))
		return state, err
	}
	if _, err := daemon.Node.Find(cfg, name); name != "" && err != nil {
		return "", err
	}
	found, err := logsOf(cfg, name)
	switch {
	case err != nil:
		return "", err
	case len(found) == 0:
		return "", errors.New("no node's log is on this host: run this where a node runs, or give --state")
	case len(found) > 1:
		return "", fmt.Errorf("there are logs in %q: choose one with --name or --state", found)
	}
	return found[0], nil
}

// askCommit returns how far the primary has come, if one can be asked. A backup needs none.
func askCommit(ctx context.Context, cfg *config.Config) (known quorum.Commit) {
	_ = order(ctx, cfg, func(ctx context.Context, client *admin.Client) error {
		status, err := client.Status(ctx)
		for _, n := range status.Nodes {
			if n.Role == report.Primary && n.Quorum != nil && n.Epoch > known.Term {
				known = quorum.Commit{Quorum: n.Quorum.Incarnation, Term: n.Epoch, Index: n.Quorum.Applied}
			}
		}
		return err
	})
	time.Sleep(flushTime)
	return known
}
