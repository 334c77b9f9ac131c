package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/understudy-ha/understudy/fix"
	"github.com/understudy-ha/understudy/fix/feed"
	"github.com/understudy-ha/understudy/internal/cli/publish"
	"github.com/understudy-ha/understudy/internal/fixvenue"
	"github.com/understudy-ha/understudy/terminal"
)

const (
	orders    = 20_000
	orderRate = 10_000
	desk      = "demo"
)

// StartVenue serves a FIX venue on loopback, and makes it the cluster's upstream. Call it before Configure.
func (c *Cluster) StartVenue() (*fixvenue.Server, error) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	c.Upstream = fmt.Sprintf("fix://%s?sender=GATEWAY&target=VENUE", listener.Addr())
	return fixvenue.Serve(listener, fixvenue.New("VENUE", "GATEWAY")), nil
}

// trade tells the story with a FIX venue.
func (d *demo) trade(ctx context.Context, venue *fixvenue.Server, primary string) error {
	d.say("\nSending %s orders, %s a second, to a built-in venue that does not deduplicate", humanize.Comma(orders), humanize.Comma(orderRate))
	var lines bytes.Buffer
	for n := range orders {
		fmt.Fprintf(&lines, "35=D|11=%d|55=ACME|54=1|38=100|40=1\n", n)
	}
	victim := d.processes["node "+primary]
	replies := &tripwire{after: lines.Len() / 2, trip: func() error {
		d.say("  midway: kill -9 %d (node %s, which holds the session)", victim.Pid, primary)
		return victim.Kill()
	}}
	summary, err := publish.Run(ctx, d.Config, publish.Lines(&lines, 0), publish.Options{
		Terminal: terminal.Options{Name: desk, Window: 4096}, Streams: 1, Rate: orderRate, Timeout: 15 * time.Second, Replies: replies, Notes: d.out})
	if err != nil {
		return err
	}
	victim.stop()
	if err := d.showSwap(ctx, primary); err != nil {
		return err
	}
	d.say("\nLongest gap between acknowledgements: %.1f ms (median round trip %d µs)", summary.MaxGap, summary.P50)
	fills, err := d.readFills(ctx)
	if err != nil {
		return err
	}
	d.say("\nAudit of %s orders", humanize.Comma(orders))
	atVenue, inFeed := d.auditIDs("at the venue", venue.Executed()), d.auditIDs("fills in the feed", fills)
	if !atVenue || !inFeed {
		return errors.New("the audit failed")
	}
	d.say("\nEvery order ran exactly once, in order, and every fill was reported once.")
	return nil
}

// readFills returns the ClOrdID of each fill in the feed, up to that of the last order.
func (d *demo) readFills(ctx context.Context) (ids []string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, 30*time.Second, errors.New("the feed lacks the last order's fill"))
	defer cancel()
	client, err := terminal.Dial(ctx, d.Config, terminal.Options{Name: desk})
	if err != nil {
		return nil, err
	}
	defer client.Close()
	for r := feed.NewReader(client, ""); len(ids) == 0 || ids[len(ids)-1] != fmt.Sprint(orders-1); {
		e, err := r.Next(ctx)
		if err != nil {
			return nil, err
		}
		if string(fix.Get(e.Message, fix.ExecType)) == "F" {
			ids = append(ids, string(fix.Get(e.Message, fix.ClOrdID)))
		}
	}
	return ids, nil
}

// auditIDs reports whether the ids are those of the orders, once each and in order.
func (d *demo) auditIDs(name string, ids []string) bool {
	distinct, misplaced := map[string]bool{}, 0
	for n, id := range ids {
		distinct[id] = true
		if strings.TrimPrefix(id, desk+":") != fmt.Sprint(n) {
			misplaced++
		}
	}
	d.say("  %-18s %d lost, %d repeated, %d out of place", name+":", orders-len(distinct), len(ids)-len(distinct), misplaced)
	return len(ids) == orders && misplaced == 0
}
