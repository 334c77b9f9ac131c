package node_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/test/inproc"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/upstream"
)

func TestTheControlKeyAloneListsAndDeletesNames(t *testing.T) {
	cfg := inproc.Config(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cfg.Failover.PrimaryMisses, cfg.Failover.BackupMisses, cfg.Failover.GrantValidity = 100, 100, time.Second
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	opts := upstream.Options{State: t.TempDir(), Handler: upstream.Async(func(context.Context, *upstream.Delivery, upstream.Responder) {})}
	inproc.Members(t, cfg)
	inproc.Go(t, func(ctx context.Context) error { return upstream.Run(ctx, cfg, opts) })
	desk, name := strings.Repeat("d", 64), strings.Repeat("\n", terminal.MaxKey) // Both are as awkward as can be.
	client, err := terminal.Dial(ctx, cfg, terminal.Options{Name: desk})
	must(err)
	_, _, err = client.Resume(ctx, name)
	must(errors.Join(err, client.Close()))

	controlOnly := *cfg
	controlOnly.Keys.Data += ".missing"
	operator, err := admin.Dial(&controlOnly)
	must(err)
	defer operator.Close()
	list := func() (names []terminal.NamedStream) {
		text, err := operator.Names(ctx)
		must(errors.Join(err, json.Unmarshal(text, &names)))
		return names
	}
	names := list()
	for len(names) == 1 && names[0].Open {
		names = list()
	}
	if len(names) != 1 || names[0] != (terminal.NamedStream{Name: name, Terminal: desk, Next: 1}) {
		t.Fatalf("the names are %v", names)
	}
	must(operator.DeleteName(ctx, desk, name))
	if err := operator.DeleteName(ctx, desk, name); err == nil || len(list()) > 0 {
		t.Fatalf("a second delete gave %v, and the names are %v", err, list())
	}
}
