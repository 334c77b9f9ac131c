package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/driver/wiretap"
	"github.com/understudy-ha/understudy/internal/wire"
)

// askQuorum shows what a quorum's primary records, since there is no group to overhear.
func (t *tapFlags) askQuorum(ctx context.Context, cfg *config.Config) error {
	if given, _ := t.useKey(cfg); given {
		return errors.New("--key: in a quorum the tap asks the primary, which takes the control key")
	}
	groups, err := t.chosen([]wire.Audience{wire.Requests, wire.Confirms, wire.Responses})
	if err != nil {
		return err
	}
	if t.Terminal != "" && len(t.groups) == 0 { // The primary cannot pick one terminal's confirms, and the others' would crowd the tap.
		groups = slices.DeleteFunc(groups, func(a wire.Audience) bool { return a == wire.Confirms })
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var heardAt, warnAt time.Time
	out := t.print(ctx, stop, func() time.Time { return heardAt })
	var epoch, missed uint64
	show := func(page admin.TapPage) {
		if page.Interrupted && page.Epoch == epoch && epoch != 0 {
			fmt.Fprintln(os.Stderr, "the tap lost touch with the primary, and missed whatever passed meanwhile")
		}
		if page.Epoch > epoch {
			if epoch != 0 {
				fmt.Fprintln(os.Stderr, "the primary has changed; if the old one died, the last of its traffic is missing")
			}
			epoch = page.Epoch
			fmt.Fprintf(os.Stderr, "listening to %v at node %s\n", groups, page.Node)
		}
		wiretap.Replay(page.Datagrams, func(at time.Time, h *wiretap.Heard) {
			heardAt = at
			t.Decode(h)
		})
		missed += page.Missed
		if missed > 0 && time.Now().After(warnAt) {
			warnOfMissed(missed)
			missed, warnAt = 0, time.Now().Add(time.Second)
		}
		if out.Flush() != nil { // The last Flush returns the error again.
			stop()
		}
	}
	err = order(ctx, cfg, func(ctx context.Context, client *admin.Client) error {
		return client.Tap(ctx, admin.TapArgs{Groups: groups, Terminal: t.Terminal}, show)
	})
	warnOfMissed(missed)
	return errors.Join(err, out.Flush())
}
