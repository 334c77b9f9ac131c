package admin_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/test/inproc"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/internal/wire"
)

// JSON makes six bytes of each of these keys' and values' characters.
func TestTheLargestSettingsAreWrittenListedAndReported(t *testing.T) {
	cfg := inproc.Config(t)
	stop := inproc.Members(t, cfg)
	client, err := admin.Dial(cfg)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	const writers, each = 8, 50
	key := func(i int) string { return fmt.Sprintf("block.%s%04d", strings.Repeat("<", wire.MaxName-4), i) }
	value := "true:" + strings.Repeat("<", settings.MaxValue-5)
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for i := range each {
				if err := client.Set(t.Context(), "", key(w*each+i), value); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()

	stop["a"]()
	items, err := client.List(t.Context(), "")
	if err != nil || len(items) != writers*each {
		t.Fatalf("%d items, %v", len(items), err)
	}
	for i, item := range items {
		if item.Key != key(i) || item.Value != value || item.State != settings.Live {
			t.Fatalf("item %d is %+v", i, item)
		}
	}
	lan.Eventually(t, time.Minute, "status counts them", func() bool {
		status, err := client.Status(t.Context())
		return err == nil && status.Settings.Blocked == len(items) && len(status.Settings.Changes) > 0
	})
}

func TestMistakesAreNamed(t *testing.T) {
	client, err := admin.Dial(inproc.Config(t))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	for _, c := range []struct{ via, key, value, want string }{
		{"", "hlat", "true", `the nearest is "halt"`},
		{"", "halt", "maybe", "write true or false"},
		{"", "rate.desk", "0", "whole number"},
		{"", "app.note", strings.Repeat("x", 257), "the limit is 256"},
		{"q", "halt", "true", `no member is named "q"`},
		{"", "halt", "true", "no answer from any member"},
	} {
		if err := client.Set(t.Context(), c.via, c.key, c.value); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s = %.20s: got %v, want %q", c.key, c.value, err, c.want)
		}
	}
}
