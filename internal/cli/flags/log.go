package flags

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/coreos/go-systemd/v22/journal"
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
func (l *LogLevel) Logger() zerolog.Logger { return l.loggerTo(logOutput()) }

// Unqueued returns a service's logger with no queue, for a line that must be out
// before what it warns of happens. Writing to it may block.
func Unqueued(log zerolog.Logger) zerolog.Logger { return log.Output(logOutput()) }

func (l *LogLevel) loggerTo(out zerolog.LevelWriter) zerolog.Logger {
	zerolog.TimeFieldFormat = "2006-01-02T15:04:05.000Z07:00" // A failover is over in milliseconds.
	return zerolog.New(out).Level(l.level).With().Timestamp().Logger()
}

func logOutput() zerolog.LevelWriter {
	if IsTerminal(os.Stderr) {
		return zerolog.LevelWriterAdapter{Writer: zerolog.ConsoleWriter{Out: os.Stderr, TimeFormat: "15:04:05.000"}}
	}
	return stderr()
}

// stderr returns standard error, which tells systemd's journal of levels if it leads there.
func stderr() zerolog.LevelWriter {
	if ours, _ := journal.StderrIsJournalStream(); ours {
		return journalWriter{os.Stderr}
	}
	return zerolog.LevelWriterAdapter{Writer: os.Stderr}
}

// A journalWriter starts each line with its priority, which the journal takes off again.
type journalWriter struct{ io.Writer }

func (w journalWriter) WriteLevel(level zerolog.Level, p []byte) (int, error) {
	priority := journal.PriInfo
	switch level {
	case zerolog.DebugLevel:
		priority = journal.PriDebug
	case zerolog.WarnLevel:
		priority = journal.PriWarning
	case zerolog.ErrorLevel:
		priority = journal.PriErr
	}
	var marked []byte
	for line := range bytes.Lines(p) {
		marked = fmt.Appendf(marked, "<%d>%s", priority, line)
	}
	_, err := w.Write(marked)
	return len(p), err
}
