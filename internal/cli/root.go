// Package cli is the command line: flags, wiring and printing, a file for each
// command. Results go to standard output; logs and progress to standard error.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
)

// Main runs a command line and returns its exit code.
func Main(args []string) int { return execute(newRoot(), args) }

func execute(root *cobra.Command, args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	root.Version, root.SilenceErrors, root.SilenceUsage = report.Version(), true, true
	root.SetFlagErrorFunc(usageError)
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", cmd.CommandPath(), err)
	if cmd.Name() == "status" {
		return int(exitNoAnswer) // Its other codes all describe a cluster that answered.
	}
	return 1
}

// An exitCode ends a command that has already said all there is to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "understudy",
		Short: "A fault-tolerant message gateway for one LAN",
		Long:  "Understudy is a fault-tolerant message gateway for one LAN.\nTo see it survive a crash, run `understudy demo`.",
	}
	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	section("Start",
		demoCommand(),
		initCommand(),
	)
	section("Run",
		nodeCommand(plainNode),
		arbiterCommand(),
		upstreamCommand(),
		publishCommand(),
		proxyCommand(),
	)
	section("Operate",
		statusCommand(),
		switchoverCommand(),
		promoteCommand(),
		drainCommand(),
		undrainCommand(),
		memberCommand(),
		settingsCommand(),
		keysCommand(),
	)
	section("Diagnose",
		doctorCommand(),
		tapCommand(),
		traceCommand(),
	)
	return root
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nUsage: %s\nSee `%s --help`", err, cmd.UseLine(), cmd.CommandPath())
}

// takes checks that a command is given from least to most arguments.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usageError(cmd, errors.New("an argument is missing"))
		case len(args) > most:
			return usageError(cmd, fmt.Errorf("unexpected argument %q", args[most]))
		}
		return nil
	}
}

// withConfig gives cmd the --config flag, and makes it call run with that file.
func withConfig(cmd *cobra.Command, run func(ctx context.Context, cfg *config.Config, args []string) error) *cobra.Command {
	path := cmd.Flags().String("config", "", "the cluster's `FILE` (default $UNDERSTUDY_CONFIG, then /etc/understudy/understudy.toml)")
	must(cmd.MarkFlagFilename("config", "toml"))
	if cmd.Args == nil {
		cmd.Args = takes(0, 0)
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, err := config.Load(*path)
		if err != nil {
			return err
		}
		return run(cmd.Context(), cfg, args)
	}
	return cmd
}

// must stops on a mistake in how a command is declared.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}
