package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/internal/cli/flags"
	"github.com/understudy-ha/understudy/internal/textfile"
)

func copyCredentialsCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "copy-credentials GROUP DIR...",
		Short:  "Renew a unit's credentials, as the first step of its reload",
		Long:   "For each of the unit's credentials understudy-NAME, copy the file NAME from the\nfirst DIR that has it to where the service looks, for GROUP to read.",
		Hidden: true, // Only the units run it.
		Args:   flags.Takes(2, 64),
		RunE:   func(_ *cobra.Command, args []string) error { return copyCredentials(args[0], args[1:]) },
	}
}

func copyCredentials(groupName string, sources []string) error {
	loaded, reloaded := os.Getenv(textfile.LoadedVariable), os.Getenv(textfile.ReloadedVariable)
	if loaded == "" || reloaded == "" {
		return fmt.Errorf("$%s and $%s must be set: run `systemctl reload` instead", textfile.LoadedVariable, textfile.ReloadedVariable)
	}
	group, err := user.LookupGroup(groupName)
	if err != nil {
		return err
	}
	gid, err := strconv.Atoi(group.Gid)
	if err != nil {
		return err
	}
	// systemd 252 hides the credentials from a privileged command, so take the main process's view.
	if pid := os.Getenv("MAINPID"); pid != "" {
		loaded = filepath.Join("/proc", pid, "root", loaded)
	}
	entries, err := os.ReadDir(loaded)
	if err != nil {
		return err
	}
	// The modes are set apart from the making, so that the unit's umask has no say.
	if err := errors.Join(os.MkdirAll(reloaded, 0o700), os.Chown(reloaded, -1, gid), os.Chmod(reloaded, 0o750)); err != nil {
		return err
	}
	for _, entry := range entries {
		if name, ours := strings.CutPrefix(entry.Name(), textfile.CredentialPrefix); ours {
			err = errors.Join(err, copyCredential(name, sources, filepath.Join(reloaded, entry.Name()), gid))
		}
	}
	return err
}

// copyCredential replaces the copy in one step, since the service may be reading it.
func copyCredential(name string, sources []string, to string, gid int) error {
	for _, dir := range sources {
		content, err := os.ReadFile(filepath.Join(dir, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		file, err := renameio.NewPendingFile(to, renameio.WithTempDir(filepath.Dir(to)), renameio.WithStaticPermissions(0o440))
		if err != nil {
			return err
		}
		_, err = file.Write(content)
		err = errors.Join(err, file.Chown(-1, gid))
		if err == nil {
			err = file.CloseAtomicallyReplace()
		}
		return errors.Join(err, file.Cleanup())
	}
	return fmt.Errorf("%s is not in %q: put it there, or add its directory to the unit's CREDENTIAL_DIRS", name, sources)
}
