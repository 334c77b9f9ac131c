package flags

import (
	"errors"
	"os"
	"slices"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
)

// LogLevel is the --log-level flag.
type LogLevel struct{ level zerolog.Level }

var logLevels = []string{"debug", "info", "warn", "error"}

// AddLogLevel gives cmd the flag.
func AddLogLevel(cmd *cobra.Command, usual zerolog.Level) *LogLevel {
	l := &LogLevel{usual}
	cmd.Flags().Var(l, "log-level", "debug, info, warn or error")
	Must(cmd.RegisterFlagCompletionFunc("log-level", cobra.FixedCompletions(logLevels, cobra.ShellCompDirectiveNoFileComp)))
	return l
}

func (l *LogLevel) String() string { return l.level.String() }

// Type names the value in the help.
func (l *LogLevel) Type() string { return "LEVEL" }

// Set takes the value from the command line.
func (l *LogLevel) Set(s string) error {
	if !slices.Contains(logLevels, s) {
		return errors.New("use debug, info, warn or error")
	}
	return l.level.UnmarshalText([]byte(s))
}

// Logger writes to standard error: for people on a terminal, and JSON otherwise.
func (l *LogLevel) Logger() zerolog.Logger {
	zerolog.TimeFieldFormat = "2006-01-02T15:04:05.000Z07:00" // A failover is over in milliseconds.
	log := zerolog.New(os.Stderr)
	if IsTerminal(os.Stderr) {
		log = log.Output(zerolog.ConsoleWriter{Out: os.Stderr, TimeFormat: "15:04:05.000"})
	}
	return log.Level(l.level).With().Timestamp().Logger()
}
