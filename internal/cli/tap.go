package cli

import (
	"bufio"
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/cli/flags"
	"github.com/understudy-ha/understudy/internal/driver/wiretap"
	"github.com/understudy-ha/understudy/internal/keyring"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
)

type tapFlags struct {
	wiretap.Decoder
	groups []string
	json   bool
	count  uint64
	useKey func(*config.Config) (bool, error)
}

func tapCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tap",
		Short: "Decode live traffic",
		Long: "Print the traffic of each group that this host has the key for, until interrupted.\n" +
			"A terminal's key shows that terminal's traffic alone. The tap asks the nodes for\n" +
			"copies of the responses. Forwards do not show. In a quorum it asks the primary\n" +
			"for all its traffic with terminals and from the upstream, and needs the control key.\n" +
			"There --terminal leaves confirms out unless --group names them, and a node serves four\n" +
			"taps, each with a buffer of 4 MiB and about 30 KB a beat. What does not fit is counted\n" +
			"on standard error.\n\n" +
			"Nobody repairs a tap's losses, so it is no audit. It prints `missed` when a stream's\n" +
			"numbers skip, and marks an item `late` if it fills such a gap, or `repeat` if it was\n" +
			"shown before. A loss at the very end of a stream does not show.",
		Example: "  understudy tap --terminal desk-7\n  understudy tap --group control --count 20",
	}
	var t tapFlags
	set := cmd.Flags()
	set.BoolVar(&t.Bodies, "bodies", false, "show the bodies of requests, replies and events")
	set.BoolVar(&t.All, "all", false, "show heartbeats, receipts and the like too")
	set.StringVar(&t.Terminal, "terminal", "", "show only the streams of the terminal of this `NAME`")
	set.StringSliceVar(&t.groups, "group", nil, "hear only this `GROUP`: request, confirm, response or control")
	set.BoolVar(&t.json, "json", false, "print each line as JSON")
	set.Uint64Var(&t.count, "count", 0, "stop after `N` lines")
	t.useKey = addKeyFlag(cmd)
	return flags.WithConfig(cmd, func(ctx context.Context, cfg *config.Config, _ []string) error { return t.run(ctx, cfg) })
}

func (t *tapFlags) keys(cfg *config.Config) (keys seal.Keys, err error) {
	switch given, err := t.useKey(cfg); {
	case err != nil:
		return keys, err
	case !given:
		return wiretap.HeldKeys(cfg)
	}
	keys.Terminal, err = keyring.LoadTerminal(cfg.Keys.Terminal)
	return keys, err
}

func (t *tapFlags) run(ctx context.Context, cfg *config.Config) error {
	if cfg.IsQuorum() {
		return t.askQuorum(ctx, cfg)
	}
	keys, err := t.keys(cfg)
	if err != nil {
		return err
	}
	groups, err := t.chosen(wiretap.Groups(keys))
	if err != nil {
		return err
	}
	t.All = t.All || slices.Equal(groups, []wire.Audience{wire.Control}) // It carries nothing else.
	tap, err := wiretap.Open(cfg, keys, groups)
	if err != nil {
		return err
	}
	defer tap.Close()
	ask := func() {
		if slices.Contains(groups, wire.Responses) {
			_ = tap.AskForResponses() // A host that may not send still hears the rest.
		}
	}
	ask()
	fmt.Fprintf(os.Stderr, "listening to %v on %s\n", groups, tap.Interface.Name)

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	out := t.print(ctx, stop, time.Now)
	for ctx.Err() == nil && err == nil {
		tap.Listen(ctx, 100*time.Millisecond, t.Decode)
		ask()
		err = out.Flush()
	}
	warnOfMissed(tap.Missed())
	return err
}

// chosen returns those of the groups that --group leaves.
func (t *tapFlags) chosen(groups []wire.Audience) ([]wire.Audience, error) {
	for _, name := range t.groups {
		if !slices.ContainsFunc(groups, func(a wire.Audience) bool { return a.String() == name }) {
			return nil, fmt.Errorf("--group: %q is not a group that this host's keys open: use one of %v", name, groups)
		}
	}
	return slices.DeleteFunc(groups, func(a wire.Audience) bool { return len(t.groups) > 0 && !slices.Contains(t.groups, a.String()) }), nil
}

// print sends the decoder's lines to the writer that it returns, and calls stop after the last.
func (t *tapFlags) print(ctx context.Context, stop func(), now func() time.Time) *bufio.Writer {
	out := bufio.NewWriter(os.Stdout)
	handler := t.handler(out)
	var lines uint64
	t.Line = func(what string, fields ...slog.Attr) {
		if ctx.Err() != nil {
			return
		}
		record := slog.NewRecord(now(), slog.LevelInfo, what, 0)
		record.AddAttrs(fields...)
		lines++
		if handler.Handle(ctx, record) != nil || lines == t.count { // Flush has the error.
			stop()
		}
	}
	return out
}

func warnOfMissed(datagrams uint64) {
	if datagrams > 0 {
		fmt.Fprintf(os.Stderr, "the tap fell behind and missed %d datagrams; the cluster did not\n", datagrams)
	}
}

// handler quotes whatever needs it, so that a name or a body stays text.
func (t *tapFlags) handler(out *bufio.Writer) slog.Handler {
	options := &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		switch {
		case a.Key == slog.LevelKey:
			return slog.Attr{}
		case a.Key == slog.MessageKey:
			a.Key = "what"
		case a.Key == slog.TimeKey && !t.json:
			return slog.String(a.Key, a.Value.Time().Format("15:04:05.000000"))
		}
		return a
	}}
	if t.json {
		return slog.NewJSONHandler(out, options)
	}
	return slog.NewTextHandler(out, options)
}
