package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/cli/flags"
	"github.com/understudy-ha/understudy/internal/report"
)

func deadLettersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dead-letters",
		Short: "List, retry and discard the hand-overs that failed",
		Long: "A quorum keeps each handed-over request that the upstream rejects or fails on, with\n" +
			"the reason, until it is retried or discarded.",
		Args: flags.Takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(lettersListCommand(), lettersShowCommand(),
		withLetters(&cobra.Command{
			Use:   "retry {NUMBER... | --all}",
			Short: "Deliver dead letters again, one at a time",
			Long: "Deliver dead letters again, one at a time and in order. Each is flagged\n" +
				"Redelivered. One that fails again is kept, and the exit code is then 1.",
		}, retryLetters),
		withLetters(&cobra.Command{Use: "discard {NUMBER... | --all}", Short: "Drop dead letters for good"}, discardLetters))
	return cmd
}

func lettersListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the dead letters, oldest first"}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	return withClient(cmd, func(ctx context.Context, client *admin.Client, _ []string) error {
		letters, err := client.DeadLetters(ctx, 1, math.MaxUint64)
		if err != nil {
			return err
		}
		if *asJSON {
			return json.NewEncoder(os.Stdout).Encode(letters)
		}
		w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(w, "NUMBER\tTIME\tTERMINAL\tSTATE\tREASON")
		for _, k := range letters {
			fmt.Fprintf(w, "%d\t%s\t%s\t%s\t%s\n", k.Number, k.Time.Local().Format(tableTime), printable(k.Terminal), letterState(&k), printable(k.Reason))
		}
		return w.Flush()
	})
}

func letterState(k *report.DeadLetter) string {
	state := string(k.Failure)
	if k.MayHaveRun {
		state += ", may have run"
	}
	if k.Retrying {
		state += ", being retried"
	}
	return state
}

func writeLetter(w io.Writer, k *report.DeadLetter) {
	fmt.Fprintf(w, "number\t%d\nrequest\t%s\ntime\t%s\n", k.Number, k.Request, k.Time.Local().Format(tableTime))
	writeField(w, "terminal", k.Terminal)
	writeField(w, "state", letterState(k))
	writeField(w, "reason", k.Reason)
	fmt.Fprintf(w, "retries\t%d\n", k.Retries)
}

func lettersShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show NUMBER", Short: "Show a dead letter, with its body", Args: flags.Takes(1, 1)}
	format := addContentFlags(cmd)
	return withClient(cmd, func(ctx context.Context, client *admin.Client, args []string) error {
		letters, err := pickLetters(ctx, client, args)
		if err != nil {
			return err
		}
		content, err := client.Content(ctx, letters[0].Request)
		if err != nil {
			return err
		}
		return format.print(shown{&letters[0], content})
	})
}

// withLetters makes cmd act on the dead letters that its arguments name, or on all.
func withLetters(cmd *cobra.Command, act func(context.Context, *admin.Client, []report.DeadLetter) error) *cobra.Command {
	all := cmd.Flags().Bool("all", false, "take every dead letter")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if *all {
			return flags.Takes(0, 0)(cmd, args)
		}
		return flags.Takes(1, math.MaxInt)(cmd, args)
	}
	return withClient(cmd, func(ctx context.Context, client *admin.Client, args []string) error {
		letters, err := pickLetters(ctx, client, args)
		if err != nil {
			return err
		}
		return act(ctx, client, letters)
	})
}

// pickLetters returns the dead letters with the given numbers, in order, or all if
// none is given. It fails unless each exists.
func pickLetters(ctx context.Context, client *admin.Client, args []string) ([]report.DeadLetter, error) {
	if len(args) == 0 {
		return client.DeadLetters(ctx, 1, math.MaxUint64)
	}
	var numbers []uint64
	for _, arg := range args {
		number, err := strconv.ParseUint(arg, 10, 64)
		if err != nil {
			return nil, fmt.Errorf("%q is not a dead letter's number; see `dead-letters list`", arg)
		}
		numbers = append(numbers, number)
	}
	slices.Sort(numbers)
	numbers = slices.Compact(numbers)
	letters, err := client.DeadLetters(ctx, numbers[0], numbers[len(numbers)-1])
	if err != nil {
		return nil, err
	}
	letters = slices.DeleteFunc(letters, func(k report.DeadLetter) bool {
		_, wanted := slices.BinarySearch(numbers, k.Number)
		return !wanted
	})
	for i, number := range numbers {
		if i >= len(letters) || letters[i].Number != number {
			return nil, fmt.Errorf("there is no dead letter %d; see `dead-letters list`", number)
		}
	}
	return letters, nil
}

func retryLetters(ctx context.Context, client *admin.Client, letters []report.DeadLetter) (failed error) {
	for i, k := range letters {
		after, err := client.Retry(ctx, k)
		switch {
		case err != nil:
			return fmt.Errorf("%d: %w", k.Number, err)
		case after == nil:
			fmt.Printf("%d ran\n", k.Number)
		case after.Retrying:
			fmt.Printf("%d is back in the backlog, and has no answer yet\n", k.Number)
			if rest := len(letters) - i - 1; rest > 0 {
				return fmt.Errorf("the %d after it were not retried, to keep their order", rest)
			}
		default:
			fmt.Printf("%d is kept: %s: %s\n", k.Number, after.Failure, printable(after.Reason))
			failed = errors.New("not all of them ran")
		}
	}
	return failed
}

// discardLetters drops each range of consecutive numbers with one command.
func discardLetters(ctx context.Context, client *admin.Client, letters []report.DeadLetter) error {
	if i := slices.IndexFunc(letters, func(k report.DeadLetter) bool { return k.Retrying }); i >= 0 {
		return fmt.Errorf("%d is being retried, so none was discarded; `backlog set-aside %s` takes it back", letters[i].Number, letters[i].Request)
	}
	first := 0
	for i, k := range letters {
		if i+1 < len(letters) && letters[i+1].Number == k.Number+1 {
			continue
		}
		if err := client.Discard(ctx, letters[first].Number, k.Number); err != nil {
			return fmt.Errorf("after discarding %d: %w", first, err)
		}
		first = i + 1
	}
	fmt.Printf("discarded %d\n", len(letters))
	return nil
}
