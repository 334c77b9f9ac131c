package cli

import (
	"bufio"
	"context"
	"errors"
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
			"copies of the responses. Forwards do not show; nor does a quorum.",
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
		return errors.New("a quorum uses no multicast, so there is nothing to overhear: use trace or status")
	}
	keys, err := t.keys(cfg)
	if err != nil {
		return err
	}
	groups := wiretap.Groups(keys)
	for _, name := range t.groups {
		if !slices.ContainsFunc(groups, func(a wire.Audience) bool { return a.String() == name }) {
			return fmt.Errorf("--group: %q is not a group that this host's keys open: use one of %v", name, groups)
		}
	}
	groups = slices.DeleteFunc(groups, func(a wire.Audience) bool { return len(t.groups) > 0 && !slices.Contains(t.groups, a.String()) })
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
	out := bufio.NewWriter(os.Stdout)
	handler := t.handler(out)
	var lines uint64
	t.Line = func(what string, fields ...slog.Attr) {
		if ctx.Err() != nil {
			return
		}
		record := slog.NewRecord(time.Now(), slog.LevelInfo, what, 0)
		record.AddAttrs(fields...)
		lines++
		if handler.Handle(ctx, record) != nil || lines == t.count { // Flush has the error.
			stop()
		}
	}
	for ctx.Err() == nil && err == nil {
		tap.Listen(ctx, 100*time.Millisecond, t.Decode)
		ask()
		err = out.Flush()
	}
	if missed := tap.Missed(); missed > 0 {
		fmt.Fprintf(os.Stderr, "the tap fell behind and missed %d datagrams; the cluster did not\n", missed)
	}
	return err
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
