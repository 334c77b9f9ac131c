package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/cli/flags"
	"github.com/understudy-ha/understudy/internal/keyring"
	"github.com/understudy-ha/understudy/internal/seal"
)

const spreadKeys = `
Copy each changed file to every host that holds that key, and reload the services
there (systemctl reload, or SIGHUP). Terminals and the upstream notice by themselves.
`

func keysCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "keys",
		Short: "Rotate the keys with no outage",
		Long: "Rotate the keys in three steps: add, use, retire. Each changes the files on this\n" +
			"host, and must reach every process of the cluster before the next.",
		Args: flags.Takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		keyStepCommand(keyring.Add, "add", "Step 1: accept a fresh key as well",
			"Once every process has the new key, run `understudy keys use` here."),
		keyStepCommand(keyring.Use, "use", "Step 2: send with the new key",
			"Once every process sends with the new key, run `understudy keys retire` here."),
		keyStepCommand(keyring.Retire, "retire", "Step 3: stop accepting the old key",
			"That completes the rotation."),
		flags.WithConfig(&cobra.Command{Use: "list", Short: "Show the fingerprints of this host's keys"}, listKeys),
	)
	return cmd
}

func keyStepCommand(step keyring.Step, name, short, next string) *cobra.Command {
	cmd := &cobra.Command{
		Use:       name + " [data|control]",
		Short:     short,
		Long:      short + ".\nWith no argument, it takes the step for each key that this host holds.",
		ValidArgs: []string{"data", "control"},
		Args:      cobra.MatchAll(flags.Takes(0, 1), cobra.OnlyValidArgs),
	}
	return flags.WithConfig(cmd, func(_ context.Context, cfg *config.Config, args []string) error {
		_, paths, err := keyFiles(cfg, args)
		if err != nil {
			return err
		}
		rings, err := keyring.Rotate(step, paths...)
		if err != nil {
			return err
		}
		for i, ring := range rings {
			printKeyring(paths[i], ring)
		}
		fmt.Println(spreadKeys + next)
		return nil
	})
}

func listKeys(_ context.Context, cfg *config.Config, _ []string) error {
	settings, paths, err := keyFiles(cfg, nil)
	if err != nil {
		return err
	}
	for i, path := range paths {
		ring, err := keyring.Load(settings[i], path)
		if err != nil {
			return err
		}
		printKeyring(path, ring)
	}
	return nil
}

// keyFiles returns the key that args names, or else those that this host holds.
func keyFiles(cfg *config.Config, args []string) (settings, paths []string, err error) {
	for _, key := range []struct{ name, path string }{{"data", cfg.Keys.Data}, {"control", cfg.Keys.Control}} {
		_, err := os.Stat(key.path)
		wanted := !errors.Is(err, fs.ErrNotExist)
		if len(args) > 0 {
			wanted = args[0] == key.name
		}
		if wanted {
			settings, paths = append(settings, "keys."+key.name), append(paths, key.path)
		}
	}
	if len(paths) == 0 {
		return nil, nil, fmt.Errorf("this host has neither %s nor %s: run this where `understudy init` ran", cfg.Keys.Data, cfg.Keys.Control)
	}
	return settings, paths, nil
}

func printKeyring(path string, ring seal.Keyring) {
	fmt.Printf("%s: sends with %08x", path, ring.Send.ID())
	for _, key := range ring.Accept {
		fmt.Printf(", also accepts %08x", key.ID())
	}
	fmt.Println()
}
