// Package cli is the command line: flags, wiring and printing, a file for each
// command. Results go to standard output; logs and progress to standard error.
package cli

import (
	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/internal/cli/flags"
)

// Main runs a command line and returns its exit code.
func Main(args []string) int { return flags.Execute(newRoot(), args) }

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "understudy",
		Short: "A fault-tolerant message gateway",
		Long:  "Understudy is a fault-tolerant message gateway.\nTo see it survive a crash, run `understudy demo`.",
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
		nodeCommand(),
		arbiterCommand(),
		upstreamCommand(),
		publishCommand(),
		feedCommand(),
		proxyCommand(),
		copyCredentialsCommand(),
	)
	section("Operate",
		flags.FailsWith(statusCommand(), exitNoAnswer), // Its other codes all describe a cluster that answered.
		switchoverCommand(),
		promoteCommand(),
		drainCommand(),
		undrainCommand(),
		memberCommand(),
		backlogCommand(),
		deadLettersCommand(),
		namesCommand(),
		backupCommand(),
		restoreCommand(),
		acceptCommand(),
		settingsCommand(),
		keysCommand(),
		fixCommand(),
	)
	section("Diagnose",
		doctorCommand(),
		tapCommand(),
		traceCommand(),
	)
	return root
}
