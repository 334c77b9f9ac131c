package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/backup"
	"github.com/understudy-ha/understudy/internal/cli/flags"
	"github.com/understudy-ha/understudy/internal/driver/daemon"
)

// unitUser runs the packaged units.
const unitUser = "understudy"

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Fill one node's empty state directory from a backup",
		Long: "Fill one node's empty state directory from a backup. Started on it, the node founds a new\n" +
			"quorum and serves alone, and the configuration's other nodes join it on empty directories.\n" +
			"Whatever came after the backup is gone. If a node has kept its state, use `member recover`.",
		Args: flags.Takes(1, 1),
	}
	name, state := addStateFlags(cmd, "this host's node's `NAME` (required)")
	flags.Must(cmd.MarkFlagRequired("name"))
	return flags.WithConfig(cmd, func(ctx context.Context, cfg *config.Config, args []string) error {
		if !cfg.IsQuorum() {
			return errNoQuorum
		}
		dir, err := restoreTarget(cfg, *name, *state)
		if err != nil {
			return err
		}
		file, err := backup.Open(ctx, args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		if err := file.Fits(cfg.Upstream); err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		}
		if err := becomeOwner(dir); err != nil {
			return err
		}
		if err := file.Restore(ctx, dir); err != nil {
			return err
		}
		fmt.Printf(afterRestore, dir, describeBackup(file.Info), *name)
		if !cfg.Upstream.Service {
			fmt.Println("Requests may have run since the backup: `status` shows what waits for `understudy accept`.")
		}
		return nil
	})
}

const afterRestore = `%s now has %s
Make sure that every old node is stopped. Start %s, and the others on empty state directories.
`

// restoreTarget takes the unit's directory where the package is installed.
func restoreTarget(cfg *config.Config, name, state string) (string, error) {
	i, err := daemon.Node.Find(cfg, name)
	if err != nil || state != "" {
		return state, err
	}
	found, err := logsOf(cfg, name)
	if err != nil {
		return "", err
	}
	if len(found) > 0 {
		return found[0], nil // It is refused, since it is not empty.
	}
	dirs := stateDirs(cfg, cfg.Nodes[i])
	if _, err := user.Lookup(unitUser); err == nil && os.Getenv("STATE_DIRECTORY") == "" {
		return dirs[len(dirs)-1], nil
	}
	return dirs[0], nil
}

// becomeOwner makes root go on as the owner of dir, or of the nearest directory above it,
// so that the node can use what is written there.
func becomeOwner(dir string) error {
	info, err := os.Stat(dir)
	if errors.Is(err, fs.ErrNotExist) && filepath.Dir(dir) != dir {
		return becomeOwner(filepath.Dir(dir))
	}
	if err != nil {
		return err
	}
	owner, ok := info.Sys().(*syscall.Stat_t)
	if !ok || os.Geteuid() != 0 || owner.Uid == 0 {
		return nil
	}
	if err := errors.Join(syscall.Setgroups(nil), syscall.Setgid(int(owner.Gid)), syscall.Setuid(int(owner.Uid))); err != nil {
		return fmt.Errorf("cannot act as the owner of %s: %w", dir, err)
	}
	return nil
}
