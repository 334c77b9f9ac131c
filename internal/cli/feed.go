package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/fix/feed"
	"github.com/understudy-ha/understudy/internal/cli/flags"
	"github.com/understudy-ha/understudy/internal/fixwire"
	"github.com/understudy-ha/understudy/terminal"
)

// feedPatience is how long a feed that is not followed waits for its next entry, or its end.
const feedPatience = 30 * time.Second

func feedCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "feed",
		Short: "Print a terminal's reports from a FIX venue",
		Long: "Print each message of the terminal's feed on a line, after its position and a tab.\n" +
			"#gap stands for messages that no node saw and the venue did not replay, and #end for\n" +
			"the end of a period. Without --follow it ends once it has caught up, with exit code 0\n" +
			"only if the session is open.",
		Example: "  understudy feed --name desk-7\n  understudy feed --name desk-7 --after 0.0.17 --follow",
		Args:    flags.Takes(0, 0),
	}
	name := cmd.Flags().String("name", "", "the terminal's `NAME` (default that of its key, or the host's)")
	after := cmd.Flags().String("after", "", "start after this `POSITION` (default with the oldest message kept)")
	follow := cmd.Flags().Bool("follow", false, "wait for further messages")
	level := flags.AddLogLevel(cmd, zerolog.WarnLevel)
	return flags.WithConfig(cmd, func(ctx context.Context, cfg *config.Config, _ []string) error {
		if !cfg.Upstream.IsFIX() {
			return errNoVenue
		}
		if _, err := fixwire.ParsePosition(*after); err != nil && *after != "" {
			return fmt.Errorf("--after: %w", err)
		}
		client, err := terminal.Dial(ctx, cfg, terminal.Options{Name: *name, Logger: level.Logger()})
		if err != nil {
			return err
		}
		defer client.Close()
		err = printFeed(ctx, feed.NewReader(client, feed.Position(*after)), *follow)
		if *follow && ctx.Err() != nil {
			return nil
		}
		return err
	})
}

// printFeed writes each line whole and at once, so that a reader may go on from the last that it has.
func printFeed(ctx context.Context, r *feed.Reader, follow bool) error {
	var line []byte
	for {
		e, more, err := nextEntry(ctx, r, follow)
		if !more || err != nil {
			return err
		}
		line = append(append(line[:0], e.Position...), '\t')
		switch e.Kind {
		case feed.Gap:
			line = append(line, fixwire.NoteGap...)
		case feed.End:
			line = append(line, fixwire.NoteEnd...)
		case feed.Message:
			line = fixwire.AppendEscaped(line, e.Message)
		}
		if _, err := os.Stdout.Write(append(line, '\n')); err != nil {
			return err
		}
	}
}

func nextEntry(ctx context.Context, r *feed.Reader, follow bool) (feed.Entry, bool, error) {
	if follow {
		e, err := r.Next(ctx)
		return e, true, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, feedPatience, errFeedSilent)
	defer cancel()
	return r.Poll(ctx)
}

var errFeedSilent = errors.New("no primary serves the feed; see status")
