package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/cli/flags"
	"github.com/understudy-ha/understudy/internal/cli/publish"
	"github.com/understudy-ha/understudy/terminal"
)

type publishFlags struct {
	publish.Options
	count uint64
	size  int
	json  bool
	until string
	given func(flag string) bool
}

func publishCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "publish [FILE]",
		Short: "Send each line as a request and print the replies",
		Long: "Send each line of FILE or standard input as a request, and print each reply on a\n" +
			"line, in order. A request that is rejected or unknown prints an empty line, and\n" +
			"its reason goes to standard error. The exit code is 0 only if all were replied.",
		Example: "  echo hello | understudy publish\n  understudy publish --count 1000000 --size 128 --json",
		Args:    flags.Takes(0, 1),
	}
	set := cmd.Flags()
	p := publishFlags{given: set.Changed}
	set.Uint64Var(&p.count, "count", 0, "send `N` numbered bodies in place of lines")
	set.IntVar(&p.size, "size", 128, "the size of those bodies in `BYTES`")
	set.Float64Var(&p.Rate, "rate", 0, "send `R` requests a second, and count latency from when each was due (default no limit)")
	set.IntVar(&p.Terminal.Window, "window", 4096, "keep at most `W` requests in flight on each stream")
	set.IntVar(&p.Streams, "streams", 1, "spread the requests over `S` streams; order holds only within each")
	set.StringVar(&p.Terminal.Name, "name", "", "the terminal's `NAME` (default that in its key, or else the host's)")
	useKey := addKeyFlag(cmd)
	set.DurationVar(&p.Timeout, "timeout", 30*time.Second, "give up after so long without an outcome; 0 waits for ever")
	set.BoolVar(&p.Resume, "resume", false, "send only the lines that earlier runs with this flag and --name have not; give it on the first run too")
	set.StringVar(&p.until, "until", "replied", "wait until each request is in this `STATE`: replied, or only accepted by a quorum, which then delivers it")
	set.BoolVar(&p.json, "json", false, "print only a summary, as JSON")
	level := flags.AddLogLevel(cmd, zerolog.WarnLevel)
	return flags.WithConfig(cmd, func(ctx context.Context, cfg *config.Config, args []string) error {
		p.HandOver = p.until == "accepted"
		if err := p.check(cfg, args); err != nil {
			return err
		}
		if _, err := useKey(cfg); err != nil {
			return err
		}
		p.Terminal.Logger = level.Logger()
		if p.given("count") {
			return p.run(ctx, cfg, publish.Numbers(p.count, p.size))
		}
		in, size, err := openInput(args)
		if err != nil {
			return err
		}
		return p.run(ctx, cfg, publish.Lines(in, size))
	})
}

func (p *publishFlags) check(cfg *config.Config, args []string) error {
	switch {
	case p.given("count") && len(args) > 0:
		return errors.New("give either a file or --count, not both")
	case p.given("size") && !p.given("count"):
		return errors.New("--size is the size of generated bodies: give --count too")
	case p.size < 0 || p.size > terminal.MaxBody:
		return fmt.Errorf("--size: a body is 0 to %d bytes (1 MiB), so nothing was sent", terminal.MaxBody)
	case p.Terminal.Window < 1 || p.Terminal.Window > terminal.MaxWindow:
		return fmt.Errorf("--window: use 1 to %d", terminal.MaxWindow)
	case p.Streams < 1 || p.Streams > cfg.Limits.Streams:
		return fmt.Errorf("--streams: use 1 to %d (limits.streams)", cfg.Limits.Streams)
	case p.Rate != 0 && (p.Rate < 0.001 || p.Rate > 1e9 || math.IsNaN(p.Rate)):
		return errors.New("--rate: use 0.001 to 1000000000 requests a second, or 0 for no limit")
	case p.Resume && p.Streams > 1:
		return errors.New("--resume keeps its place in one stream: leave --streams out")
	case p.until != p.Goal().String():
		return errors.New("--until: use replied or accepted")
	case p.HandOver && !cfg.IsQuorum():
		return errors.New("--until accepted needs a quorum: a pair holds no request for a sender that has left")
	case p.Resume && p.HandOver:
		return errors.New("--resume keeps its place by the upstream's replies: leave --until accepted out")
	case p.Timeout < 0:
		return errors.New("--timeout: use a positive duration, or 0 to wait for ever")
	}
	return nil
}

// openInput returns the named file or standard input, and its size if it has one.
func openInput(args []string) (in *os.File, size int64, err error) {
	in = os.Stdin
	if len(args) > 0 && args[0] != "-" {
		in, err = os.Open(args[0])
		if err != nil {
			return nil, 0, err
		}
	}
	info, err := in.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return in, 0, err
	}
	return in, info.Size(), nil
}

func (p *publishFlags) run(ctx context.Context, cfg *config.Config, source publish.Source) error {
	// If the reader of the replies goes away, the user must still learn what was sent.
	signal.Ignore(syscall.SIGPIPE)
	p.Notes = os.Stderr
	if !p.json && !p.HandOver {
		p.Replies = os.Stdout
	}
	// Replies that scroll by are progress enough.
	var line *progressLine
	if flags.IsTerminal(os.Stderr) && !flags.IsTerminal(p.Replies) {
		line = &progressLine{out: os.Stderr}
		p.Notes, p.Progress = line, func(s publish.Summary, share float64) { line.show(p.describeProgress(s, share)) }
	}
	s, err := publish.Run(ctx, cfg, source, p.Options)
	if line != nil {
		line.show("")
	}
	if p.json {
		return errors.Join(err, json.NewEncoder(os.Stdout).Encode(s))
	}
	if line != nil && s.Replied > 0 {
		fmt.Fprintf(os.Stderr, "%s %s, %s/s; latency p50 %d µs, p99 %d µs; longest gap %.1f ms\n",
			humanize.Comma(int64(s.Replied)), p.until, humanize.Comma(s.PerSecond), s.P50, s.P99, s.MaxGap)
	}
	return err
}

func (p *publishFlags) describeProgress(s publish.Summary, share float64) string {
	text := fmt.Sprintf("%s %s, %s in flight, %s/s",
		humanize.Comma(int64(s.Replied)), p.until, humanize.Comma(int64(s.InFlight())), humanize.Comma(s.PerSecond))
	if share > 0 {
		text = fmt.Sprintf("%3.0f%%  %s", 100*min(share, 1), text)
	}
	return text
}
