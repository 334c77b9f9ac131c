package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/cli/flags"
	"github.com/understudy-ha/understudy/internal/keyring"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/seal"
)

const spreadKeys = `
Copy each changed file to every host that holds that key, and reload the services
there (systemctl reload, or SIGHUP). Other programs notice by themselves.
`

func keysCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "keys",
		Short: "Issue and revoke terminals' keys, and rotate the cluster's",
		Long: "Give each terminal a key of its own with issue, and end it with revoke.\n\n" +
			"Rotate the cluster's keys in three steps: add, use, retire. Each changes the files on\n" +
			"this host, and must reach every process that holds them before the next. Terminals'\n" +
			"keys come from the data key, so issue them again between use and retire.",
		Args: flags.Takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		issueCommand(),
		revokeCommand(),
		keyStepCommand(keyring.Add, "add", "Step 1: accept a fresh key as well",
			"Once every process has the new key, run `understudy keys use` here."),
		keyStepCommand(keyring.Use, "use", "Step 2: send with the new key",
			"If the data key changed, then issue each terminal's key again, and install it. That\n"+
				"includes terminals that are not running: `status` knows only those that are.\n"+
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
	var force bool
	if step == keyring.Retire {
		cmd.Flags().BoolVar(&force, "force", false, "retire the data key even though terminals' keys still come from it")
	}
	return flags.WithConfig(cmd, func(ctx context.Context, cfg *config.Config, args []string) error {
		_, paths, err := keyFiles(cfg, args)
		if err == nil && step == keyring.Retire && !force && slices.Contains(paths, cfg.Keys.Data) {
			err = checkReissued(ctx, cfg)
		}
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

// checkReissued fails if the cluster hears a terminal whose key comes from the data
// key that is to be retired. A cluster that cannot be asked holds nothing up.
func checkReissued(ctx context.Context, cfg *config.Config) error {
	ring, err := keyring.Load("keys.data", cfg.Keys.Data)
	if err != nil || !ring.Switched {
		return err // If the step is out of turn, it says so itself.
	}
	var cluster report.Cluster
	err = order(ctx, cfg, func(ctx context.Context, client *admin.Client) (err error) {
		cluster, err = client.Status(ctx)
		return err
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, "The cluster could not be asked whether terminals still need the old data key.")
		return ctx.Err()
	}
	var names []string
	for _, f := range cluster.Terminals {
		if f.Issued && f.Keys.Current == fmt.Sprintf("%08x", ring.IDs().Previous) {
			names = append(names, f.Names...)
		}
	}
	if len(names) > 0 {
		return fmt.Errorf("terminals still have keys from the old data key (%s): issue and install theirs again, or cut them off with --force", list(names))
	}
	return nil
}

func listKeys(_ context.Context, cfg *config.Config, _ []string) error {
	issued, err := keyring.LoadTerminal(cfg.Keys.Terminal)
	if err == nil {
		fmt.Printf("%s: the key of terminal %s, from data key %08x\n", cfg.Keys.Terminal, issued.Name, issued.From)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	settings, paths, err := keyFiles(cfg, nil)
	if err != nil && !issued.Issued() {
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
