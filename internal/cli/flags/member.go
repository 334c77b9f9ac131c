package flags

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/credentials"
	"github.com/understudy-ha/understudy/internal/driver/daemon"
	"github.com/understudy-ha/understudy/internal/keyring"
)

// CompleteNames offers the names of the file's nodes or arbiters to the shell.
func CompleteNames(kind daemon.Kind) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		cfg, err := config.Load(cmd.Flag("config").Value.String())
		if err != nil || len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return kind.Names(cfg), cobra.ShellCompDirectiveNoFileComp
	}
}

// A RunMember runs the member of the given name until ctx ends.
type RunMember func(ctx context.Context, cfg *config.Config, name string, log zerolog.Logger) error

// NodeCommand returns the command that runs a node.
func NodeCommand(run RunMember) *cobra.Command {
	return memberCommand(daemon.Node, run, &cobra.Command{
		Use:     "node --name NAME",
		Short:   "Run a node of a pair or a quorum",
		Long:    "Run a node. SIGTERM makes a primary hand over before it stops.\nSIGHUP reloads the keys.",
		Example: "  understudy node --name a",
	})
}

// ArbiterCommand returns the command that runs an arbiter.
func ArbiterCommand(run RunMember) *cobra.Command {
	return memberCommand(daemon.Arbiter, run, &cobra.Command{
		Use:     "arbiter --name NAME",
		Short:   "Run an arbiter",
		Long:    "Run an arbiter, which decides which node is primary. SIGHUP reloads its key.",
		Example: "  understudy arbiter --name x",
	})
}

// memberCommand makes cmd run a member as the whole of its process.
func memberCommand(kind daemon.Kind, run RunMember, cmd *cobra.Command) *cobra.Command {
	name := cmd.Flags().String("name", "", "this "+string(kind)+"'s `NAME` in the configuration (required)")
	Must(cmd.MarkFlagRequired("name"))
	Must(cmd.RegisterFlagCompletionFunc("name", CompleteNames(kind)))
	http := addHTTP(cmd)
	return AsService(cmd, Service{
		Check: func(cfg *config.Config) error { return checkMember(kind, cfg, *name) },
		Run: func(ctx context.Context, cfg *config.Config, log zerolog.Logger) error {
			if _, err := kind.Find(cfg, *name); err != nil {
				return daemon.Permanent{Err: err}
			}
			hangups := make(chan os.Signal, 1)
			signal.Notify(hangups, syscall.SIGHUP)
			defer signal.Stop(hangups)
			return run(daemon.AsProgram(ctx, daemon.Program{HTTP: *http, Hangups: hangups}), cfg, *name, log)
		},
	})
}

func checkMember(kind daemon.Kind, cfg *config.Config, name string) error {
	if _, err := kind.Find(cfg, name); err != nil {
		return daemon.Permanent{Err: err}
	}
	_, err := keyring.Load("keys.control", cfg.Keys.Control)
	if kind == daemon.Arbiter {
		return err
	}
	_, connectorErr := credentials.OfConnector(cfg.Connector).Read()
	return errors.Join(err, CheckDataKey(cfg), connectorErr)
}

// Main runs a member's command as a program of its own, and exits.
func Main(cmd *cobra.Command) {
	program := filepath.Base(os.Args[0])
	cmd.Example = strings.Replace(cmd.Example, "understudy "+cmd.Name(), program, 1)
	cmd.Use = program + " --name NAME"
	cmd.CompletionOptions.DisableDefaultCmd = true
	os.Exit(Execute(cmd, os.Args[1:]))
}
