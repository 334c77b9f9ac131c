// Package flags is the part of the command line that a user's own node program
// shares with the binary: running a command, and the flags of a member. It imports
// none of the other commands, so that such a program does not compile them in.
package flags

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/daemon"
	"github.com/understudy-ha/understudy/internal/report"
)

// Execute runs a command line and returns its exit code. SIGINT and SIGTERM end
// the command's context.
func Execute(root *cobra.Command, args []string) int {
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
	if code, ok := errors.AsType[ExitCode](err); ok {
		return int(code)
	}
	_, _ = stderr().WriteLevel(zerolog.ErrorLevel, fmt.Appendf(nil, "%s: %v\n", cmd.CommandPath(), err))
	if _, ok := errors.AsType[daemon.Permanent](err); ok {
		return exitPermanent
	}
	if code, err := strconv.Atoi(cmd.Annotations[failureCode]); err == nil {
		return code
	}
	return 1
}

// An ExitCode ends a command that has already said all there is to say.
type ExitCode int

func (c ExitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// exitPermanent is EX_CONFIG of sysexits.h. The units do not restart after it.
const exitPermanent = 78

const failureCode = "failure code"

// FailsWith makes cmd exit with code, in place of 1, when it ends in an error.
func FailsWith(cmd *cobra.Command, code ExitCode) *cobra.Command {
	cmd.Annotations = map[string]string{failureCode: strconv.Itoa(int(code))}
	return cmd
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nUsage: %s\nSee `%s --help`", err, cmd.UseLine(), cmd.CommandPath())
}

// Takes checks that a command is given from least to most arguments.
func Takes(least, most int) cobra.PositionalArgs {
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

// WithConfig gives cmd the --config flag, and makes it call run with that file.
func WithConfig(cmd *cobra.Command, run func(ctx context.Context, cfg *config.Config, args []string) error) *cobra.Command {
	path := cmd.Flags().String("config", "", "the cluster's `FILE` (default $UNDERSTUDY_CONFIG, then /etc/understudy/understudy.toml)")
	Must(cmd.MarkFlagFilename("config", "toml"))
	if cmd.Args == nil {
		cmd.Args = Takes(0, 0)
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

// Must stops on a mistake in how a command is declared.
func Must(err error) {
	if err != nil {
		panic(err)
	}
}

// IsTerminal reports whether a person is likely to be reading w.
func IsTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}
