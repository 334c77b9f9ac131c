package publish

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/understudytest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// resumeAs returns the replies of a run with --resume.
func resumeAs(ctx context.Context, cluster *understudytest.Cluster, name, input string) (string, error) {
	return resumeFrom(ctx, cluster, name, text(input))
}

func resumeFrom(ctx context.Context, cluster *understudytest.Cluster, name string, source Source) (string, error) {
	var replies strings.Builder
	_, err := Run(ctx, cluster.Config(), source, Options{Terminal: terminal.Options{Name: name, Window: 8}, Streams: 1,
		Resume: true, Replies: &replies, Notes: io.Discard})
	return replies.String(), err
}

func TestABatchOfTheFirstReleaseResumes(t *testing.T) {
	cluster, ctx := understudytest.Start(t, understudytest.Options{Journal: true}), t.Context()
	// These are the name and the keys that the first release used.
	old, _, err := cluster.Dial("desk").Resume(ctx, fmt.Sprintf("publish/desk/%016x", xxhash.Sum64String("id")))
	must(t, err)
	sent := ""
	for _, line := range []string{"id", "one"} {
		sent += line + "\n"
		_, err = old.SendRequests(ctx, terminal.Request{Body: []byte(line), Key: fmt.Sprintf("%016x", xxhash.Sum64String(sent))})
		must(t, err)
		_, err = old.Recv(ctx, make([]terminal.Result, 1))
		must(t, err)
	}
	_, err = resumeAs(ctx, cluster, "desk", "id\nuno\ntwo\n")
	wantError(t, err, "has delivered 2 lines")
	for _, run := range [][2]string{
		{"id\none\ntwo\n", "two\n"},
		{"id\none\ntwo\n", ""},
		{"id\nuno\n", "id\nuno\n"},
	} {
		// The old run may not have acknowledged its replies, which then come first.
		if got, err := resumeAs(ctx, cluster, "desk", run[0]); err != nil || strings.TrimPrefix(strings.TrimPrefix(got, "id\none\n"), "one\n") != run[1] {
			t.Fatalf("%q printed %q, %v; want %q", run[0], got, err, run[1])
		}
	}
}

func TestFinishedBatchesUseUpNoNames(t *testing.T) {
	const limit = 8
	cluster := understudytest.Start(t, understudytest.Options{Journal: true, Configure: func(cfg *config.Config) { cfg.Limits.Streams = limit }})
	for _, want := range []string{"line\n", ""} {
		for i := range limit + 2 {
			if got, err := resumeAs(t.Context(), cluster, fmt.Sprint("batch-", i), "line\n"); err != nil || got != want {
				t.Fatalf("batch %d printed %q, %v; want %q", i, got, err, want)
			}
		}
	}
}

// wide returns ASCII text as UTF-16 with its mark, less so many bytes at the end.
func wide(ascii string, less int) string {
	whole := "\xff\xfe" + strings.Join(strings.Split(ascii, ""), "\x00") + "\x00"
	return whole[:len(whole)-less]
}

func TestInputThatWasCutOffDoesNotRunAgain(t *testing.T) {
	type run struct{ input, replies, refusal string }
	const cutAt3 = "cut off within line 3"
	cut := run{input: "pay 100\npay 200\npay 3", replies: "pay 100\npay 200\npay 3\n"}
	whole := run{input: "pay 100\npay 200\npay 300\npay 400\n", refusal: cutAt3}
	cluster := understudytest.Start(t, understudytest.Options{Journal: true})
	for name, runs := range map[string][]run{
		"last-line":    {cut, whole, whole, {input: "pay 100\npay 200\npay 3\npay 400\n", replies: "pay 400\n"}, whole},
		"run-again":    {cut, {input: cut.input}, {input: cut.input + "\n"}, whole},
		"first-line":   {{input: "pay 1", replies: "pay 1\n"}, {input: whole.input, refusal: "cut off within line 1"}},
		"later-append": {{input: "pay 100\n", replies: "pay 100\n"}, {input: cut.input, replies: "pay 200\npay 3\n"}, whole},
		"append-lf":    {cut, {input: cut.input + "\nmore", replies: "more\n"}},
		"append-crlf":  {cut, {input: cut.input + "\r\nmore", replies: "more\n"}},
		"within-crlf":  {{input: cut.input + "\r", replies: cut.replies}, {input: cut.input + "\r\nmore", replies: "more\n"}},
		"same-header":  {{input: "id\n1", replies: "id\n1\n"}, {input: "id\n21", replies: "id\n21\n"}, {input: "id\n\n", replies: "id\n\n"}},
		"other-middle": {cut, {input: "pay 100\npay 201\npay 300", replies: "pay 100\npay 201\npay 300\n"}},
		"line-ended":   {{input: "id\n1\n", replies: "id\n1\n"}, {input: "id\n10\n", replies: "id\n10\n"}},
		"whole-first":  {{input: "10\n2\n", replies: "10\n2\n"}, {input: "1", replies: "1\n"}, {input: "10\n2\n3\n", replies: "3\n"}},
		"half-a-char":  {{input: wide("a\nb\ncd", 1), replies: "a\nb\nc\uFFFD\n"}, {input: wide("a\nb\ncd\n", 0), refusal: cutAt3}},
		"half-an-end":  {{input: wide("a\nb\nc\r\n", 1), replies: "a\nb\nc\r\uFFFD\n"}, {input: wide("a\nb\nc\r\n", 0), refusal: cutAt3}},
	} {
		// Input of a known size is read again as a file is, and other input is kept as a pipe's is.
		for _, kind := range []string{"pipe", "file"} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				for i, r := range runs {
					source := text(r.input)
					if kind == "file" {
						source = Lines(strings.NewReader(r.input), int64(len(r.input)))
					}
					got, err := resumeFrom(t.Context(), cluster, name+"-"+kind, source)
					if got != r.replies {
						t.Fatalf("run %d printed %q, %v; want %q", i+1, got, err, r.replies)
					}
					if r.refusal == "" {
						must(t, err)
					} else {
						wantError(t, err, r.refusal, "nothing was sent")
					}
				}
			})
		}
	}
}

func TestAnUnfinishedBatchThatWasCutOffDoesNotRunAgain(t *testing.T) {
	cluster, ctx := understudytest.Start(t, understudytest.Options{Journal: true}), t.Context()
	named, _, err := cluster.Dial("desk").Resume(ctx, "publish/desk")
	must(t, err)
	interrupted := newResumable(named)
	for _, line := range []string{"pay 100", "pay 2"} {
		_, err = interrupted.Send(ctx, []byte(line))
		must(t, err)
		_, err = interrupted.Recv(ctx, make([]terminal.Result, 1))
		must(t, err)
	}
	refused := func(why string) {
		t.Helper()
		got, err := resumeAs(ctx, cluster, "desk", "pay 100\npay 200\n")
		wantError(t, err, why, "cut off within line 2")
		if got != "" {
			t.Fatalf("a refused run printed %q", got)
		}
	}
	refused("an unfinished batch")
	_, err = resumeAs(ctx, cluster, "desk", "pay 100\npay 2")
	must(t, err)
	refused("a finished batch")
}

func TestARunThatKnowsABatchRenewsItsNote(t *testing.T) {
	cluster := understudytest.Start(t, understudytest.Options{Journal: true})
	const input = "pay 100\npay 2"
	sent := newCounter()
	sent.add([]byte("pay 100"))
	sent.add([]byte("pay 2"))
	yesterday := note{first: xxhash.Sum64String("pay 100"), end: sent.place(), open: openEndOf([]byte("pay 2")), hour: uint64(time.Now().Unix()/3600 - 24)}
	for name, rerun := range map[string]struct{ input, refusal string }{
		"unchanged": {input: input},
		"cut-off":   {input + "00\n", "cut off"},
		"bad-line":  {input + "\n" + strings.Repeat("x", terminal.MaxBody+1), "longer than"},
	} {
		t.Run(name, func(t *testing.T) {
			client := cluster.Dial(name)
			named, _, err := client.Resume(t.Context(), "publish/"+name)
			must(t, err)
			must(t, named.Finish(t.Context(), yesterday.encode()))
			for range 4 {
				got, err := resumeAs(t.Context(), cluster, name, rerun.input)
				if got != "" || (err == nil) != (rerun.refusal == "") || err != nil && !strings.Contains(err.Error(), rerun.refusal) {
					t.Fatalf("a rerun printed %q, %v", got, err)
				}
			}
			named, _, err = client.Resume(t.Context(), "publish/"+name)
			must(t, err)
			// The reruns leave one note, or two if a new hour began among them.
			notes := named.Notes()
			if len(notes) < 2 || len(notes) > 3 {
				t.Fatalf("there are %d notes; want the old one, and one for each hour with a rerun", len(notes))
			}
			renewed, _ := decodeNote(notes[1])
			renewed.hour = yesterday.hour
			if renewed != yesterday {
				t.Fatalf("%+v was renewed as %+v", yesterday, renewed)
			}
		})
	}
}
