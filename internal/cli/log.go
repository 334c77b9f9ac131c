package cli

import (
	"errors"
	"os"
	"slices"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
)

// logLevel is the --log-level flag.
type logLevel struct{ level zerolog.Level }

var logLevels = []string{"debug", "info", "warn", "error"}

func addLogLevel(cmd *cobra.Command, usual zerolog.Level) *logLevel {
	l := &logLevel{usual}
	cmd.Flags().Var(l, "log-level", "debug, info, warn or error")
	must(cmd.RegisterFlagCompletionFunc("log-level", cobra.FixedCompletions(logLevels, cobra.ShellCompDirectiveNoFileComp)))
	return l
}

func (l *logLevel) String() string { return l.level.String() }
func (l *logLevel) Type() string   { return "LEVEL" }

func (l *logLevel) Set(s string) error {
	if !slices.Contains(logLevels, s) {
		return errors.New("use debug, info, warn or error")
	}
	return l.level.UnmarshalText([]byte(s))
}

// logger writes to standard error: for people on a terminal, and JSON otherwise.
func (l *logLevel) logger() zerolog.Logger {
	zerolog.TimeFieldFormat = "2006-01-02T15:04:05.000Z07:00" // A failover is over in milliseconds.
	log := zerolog.New(os.Stderr)
	if isTerminal(os.Stderr) {
		log = log.Output(zerolog.ConsoleWriter{Out: os.Stderr, TimeFormat: "15:04:05.000"})
	}
	return log.Level(l.level).With().Timestamp().Logger()
}
