package cli

import (
	"bufio"
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/understudytest"
	"github.com/understudy-ha/understudy/upstream"
)

func TestALineIsConfirmedOnlyOnceItIsSynced(t *testing.T) {
	var written strings.Builder
	synced := make(chan string, 3)
	r := recorder{out: bufio.NewWriter(&written), stop: func() {}, sync: func() error {
		if strings.HasSuffix(written.String(), "lost\n") {
			return errors.New("the disk has failed")
		}
		synced <- written.String()
		return nil
	}}
	client := understudytest.Start(t, understudytest.Options{Upstream: func(ctx context.Context, cfg *config.Config) error {
		return upstream.Run(ctx, cfg, upstream.Options{Handler: upstream.Async(r.record), Flush: r.flush})
	}}).Dial("desk")
	if _, err := client.Call(t.Context(), []byte("kept"), nil); err != nil || len(synced) != 1 || <-synced != "kept\n" {
		t.Fatalf("the reply did not follow a sync of its line: %v", err)
	}
	for _, body := range []string{"lost", "after"} {
		if _, err := client.Call(t.Context(), []byte(body), nil); !errors.Is(err, terminal.ErrUnknown) {
			t.Fatalf("once a sync has failed, %q ends with %v", body, err)
		}
	}
}
