package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/cli/flags"
	"github.com/understudy-ha/understudy/internal/machine/trace"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

func traceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trace KEY|STREAM:SEQ",
		Short: "Tell where one request is, or was",
		Long: "Ask the nodes and the upstream what they remember of one request. Name it by the\n" +
			"caller's key, or by its stream's id and its number, as its handler sees them.\n" +
			"It needs the control key, and the data key to ask the upstream.\n\n" +
			"Each process remembers, in memory, its last 65,536 steps and as many keys. One step\n" +
			"covers up to 20 ms of a stream's requests. Each time is from its own host's clock.",
		Example:           "  understudy trace order-4711\n  understudy trace 5f0c19a2d47be3a8c1906d2e7741b0aa:12",
		Args:              flags.Takes(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON := cmd.Flags().Bool("json", false, "print each process's answer as JSON")
	tapped := cmd.Flags().Bool("tapped", false, "take SEQ as tap prints it, which differs in a named stream")
	asKey := cmd.Flags().Bool("key", false, "take the argument as a key, even if it looks like STREAM:SEQ")
	return flags.WithConfig(cmd, func(ctx context.Context, cfg *config.Config, args []string) error {
		if args[0] == "" || len(args[0]) > wire.MaxKey {
			return fmt.Errorf("a key is 1 to %d bytes", wire.MaxKey)
		}
		q, numbered := parseRequest(args[0])
		if *asKey || !numbered {
			q = report.Query{Key: []byte(args[0])}
		}
		return order(ctx, cfg, func(ctx context.Context, client *admin.Client) error {
			return printTrace(client.Trace(ctx, q, *tapped), doubtedReply(cfg), *asJSON)
		})
	})
}

func parseRequest(text string) (q report.Query, ok bool) {
	stream, number, _ := strings.Cut(text, ":")
	seq, err := strconv.ParseUint(number, 10, 64)
	q.Seq = seq
	return q, q.Stream.UnmarshalText([]byte(stream)) == nil && err == nil
}

// A journey is all that is known of one request.
type journey struct {
	report.Sighting
	steps  []witnessed
	queues []string
}

type witnessed struct {
	report.Step
	by string
}

func printTrace(witnesses []admin.Witness, doubted string, asJSON bool) (err error) {
	journeys := gather(witnesses)
	for _, w := range witnesses {
		if w.Error != "" {
			fmt.Fprintf(os.Stderr, "%s: %s\n", w.Name, w.Error)
		}
	}
	if asJSON {
		err = json.NewEncoder(os.Stdout).Encode(witnesses)
	} else {
		err = writeJourneys(os.Stdout, journeys, doubted)
	}
	if len(journeys) == 0 {
		return errors.New("no process that answered remembers that request: it has not arrived, or came before the oldest that they keep, or they have restarted since")
	}
	return err
}

func gather(witnesses []admin.Witness) (journeys []journey) {
	for _, w := range witnesses {
		for _, s := range w.Sightings {
			i := slices.IndexFunc(journeys, func(j journey) bool { return j.Stream == s.Stream && j.Seq == s.Seq })
			if i < 0 {
				i, journeys = len(journeys), append(journeys, journey{Sighting: s})
			}
			j := &journeys[i]
			j.Terminal = cmp.Or(j.Terminal, s.Terminal)
			for _, step := range s.Steps {
				j.steps = append(j.steps, witnessed{step, w.Name})
			}
			if s.Queue != "" {
				j.queues = append(j.queues, s.Queue+" on "+w.Name)
			}
		}
	}
	return journeys
}

func writeJourneys(out io.Writer, journeys []journey, doubted string) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for i, j := range journeys {
		if i > 0 {
			fmt.Fprintln(w)
		}
		// By stage, as each time is from its own host's clock.
		slices.SortStableFunc(j.steps, func(a, b witnessed) int { return trace.Order(a.Stage) - trace.Order(b.Stage) })
		j.doubtReply(doubted)
		fmt.Fprintf(w, "%s:%d from %s: %s\n", j.Stream, j.Seq, printable(cmp.Or(j.Terminal, "a terminal")), j.verdict())
		for _, s := range j.steps {
			within := ""
			if s.Within >= time.Millisecond {
				within = s.Time.Add(s.Within).Local().Format(" to 05.000")
			}
			fmt.Fprintf(w, "  %s\t%s\t%s%s\n", printable(s.Stage), s.by, s.Time.Local().Format(time.DateTime+".000"), within)
		}
		if len(j.queues) > 0 {
			fmt.Fprintf(w, "  queued as %s\n", list(j.queues))
		}
	}
	return w.Flush()
}

// doubtedReply returns what a reply means that only nodes have seen. A quorum replies to a
// hand-over itself.
func doubtedReply(cfg *config.Config) string {
	switch {
	case !cfg.IsQuorum():
		return trace.Replied.String()
	case cfg.Upstream.IsProcess():
		return "accepted"
	}
	return "replied (in a hand-over, accepted)"
}

// doubtReply claims no more than doubted without the upstream's word.
func (j journey) doubtReply(doubted string) {
	if slices.ContainsFunc(j.steps, func(s witnessed) bool { return s.by == "upstream" }) {
		return
	}
	for i := range j.steps {
		if j.steps[i].Stage == trace.Outcome(wire.Replied).String() {
			j.steps[i].Stage = doubted
		}
	}
}

// verdict needs the steps in order.
func (j journey) verdict() string {
	verdict, acknowledged := "only its key is still remembered", false
	for _, s := range j.steps {
		switch s.Stage {
		case trace.Received.String():
			verdict = "received, and not seen to be forwarded"
		case trace.Forwarded.String():
			verdict = "forwarded, with no outcome yet"
		case trace.Delivered.String():
			verdict = "with the upstream's handler"
		case trace.Acknowledged.String():
			acknowledged = true
		default:
			verdict = printable(s.Stage)
		}
	}
	outcome := slices.ContainsFunc(j.steps, func(s witnessed) bool { return s.Stage == verdict })
	switch {
	case outcome && acknowledged:
		return verdict + ", and the terminal has the outcome"
	case outcome:
		return verdict + "; the terminal has not acknowledged it"
	case acknowledged:
		return "the terminal has its outcome"
	}
	return verdict
}
