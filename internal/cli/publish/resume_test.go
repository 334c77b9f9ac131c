package publish

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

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
	var replies strings.Builder
	_, err := Run(ctx, cluster.Config(), text(input), Options{Terminal: terminal.Options{Name: name, Window: 8}, Streams: 1,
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
