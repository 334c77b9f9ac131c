// Package demo shows a failover on one machine, with real processes.
package demo

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/understudy-ha/understudy/internal/cli/publish"
	"github.com/understudy-ha/understudy/internal/fixvenue"
	"github.com/understudy-ha/understudy/terminal"
)

const (
	requests = 100_000
	rate     = 50_000
	bodySize = 64

	upstreamOutput = "received"
)

// Options choose the story.
type Options struct {
	Quorum bool
	FIX    bool // The upstream is a FIX venue.
	Web    bool // The dashboard is served afterwards, until the context ends.
}

// Run tells the story on out. It returns nil only if the primary was replaced
// and the audit is clean. The running program must be understudy itself.
func Run(ctx context.Context, out io.Writer, o Options) (err error) {
	// The kernel kills a child when the thread that started it ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	d := demo{Cluster{Quorum: o.Quorum}, out}
	story := ctx // To end this early is a failure.
	defer func() { err = errors.Join(cmp.Or(context.Cause(story), err), d.Close()) }()
	var venue *fixvenue.Server
	if o.FIX {
		venue, err = d.StartVenue()
		if err != nil {
			return err
		}
		defer venue.Close()
	}
	if err := d.Configure(); err != nil {
		return err
	}
	primary, err := d.startAll(ctx)
	if err != nil {
		return err
	}
	if o.FIX {
		return d.trade(ctx, venue, primary)
	}
	summary, replies, err := d.publishAndKill(ctx, primary)
	if err != nil {
		return err
	}
	if err := d.showSwap(ctx, primary); err != nil {
		return err
	}
	d.say("\nLongest gap between replies: %.1f ms (median round trip %d µs)", summary.MaxGap, summary.P50)
	if err := d.audit(replies); err != nil || !o.Web {
		return err
	}
	story = context.Background()
	return d.keepRunning(ctx)
}

type demo struct {
	Cluster
	out io.Writer
}

func (d *demo) say(format string, args ...any) { fmt.Fprintf(d.out, format+"\n", args...) }

// startAll returns the primary's name.
func (d *demo) startAll(ctx context.Context) (string, error) {
	count, commands := "four", [][]string{{"upstream", "--out", d.Path(upstreamOutput)}}
	if d.Upstream != "" {
		count, commands = "three", nil
	}
	d.say("Starting %s processes on the loopback interface", count)
	for _, a := range d.Config.Arbiters {
		commands = append(commands, []string{"arbiter", "--name", a.Name})
	}
	for _, n := range d.Config.Nodes {
		commands = append(commands, []string{"node", "--name", n.Name})
	}
	for _, args := range commands {
		name := args[0]
		if name != "upstream" {
			name += " " + args[2]
		}
		pid, err := d.Start(name, args...)
		if err != nil {
			return "", err
		}
		d.say("  %-9s  pid %d", name, pid)
	}
	status, err := d.AwaitHealth(ctx)
	if err != nil {
		return "", err
	}
	d.say("  %s is primary, epoch %d", *status.Primary, status.Epoch)
	return *status.Primary, nil
}

func (d *demo) publishAndKill(ctx context.Context, primary string) (publish.Summary, io.Reader, error) {
	d.say("\nPublishing %s numbered requests, %s a second", humanize.Comma(requests), humanize.Comma(rate))
	victim := d.processes["node "+primary]
	replies := &tripwire{after: requests / 2 * (bodySize + 1), trip: func() error {
		d.say("  halfway: kill -9 %d (node %s, the primary)", victim.Pid, primary)
		return victim.Kill()
	}}
	replies.Grow(requests * (bodySize + 1))
	cfg, err := d.Issue("demo")
	if err != nil {
		return publish.Summary{}, nil, err
	}
	summary, err := publish.Run(ctx, cfg, publish.Numbers(requests, bodySize), publish.Options{
		Terminal: terminal.Options{Window: 4096},
		Streams:  1,
		Rate:     rate,
		Timeout:  10 * time.Second,
		Replies:  replies,
		Notes:    d.out,
	})
	if err != nil {
		return summary, nil, err
	}
	victim.stop()
	return summary, replies, nil
}

// A tripwire is a buffer that calls trip once, when it has grown to after bytes.
type tripwire struct {
	bytes.Buffer
	after int
	trip  func() error
}

func (t *tripwire) Write(p []byte) (int, error) {
	if t.Len() < t.after && t.Len()+len(p) >= t.after {
		if err := t.trip(); err != nil {
			return 0, err
		}
	}
	return t.Buffer.Write(p)
}

func (d *demo) showSwap(ctx context.Context, killed string) error {
	status, err := d.Admin.Status(ctx)
	if err != nil {
		return err
	}
	if status.Primary == nil || *status.Primary == killed || len(status.History) == 0 {
		return errors.New("the cluster reports no new primary")
	}
	swap := status.History[len(status.History)-1]
	d.say("  %s took over, epoch %d: %s", swap.Primary, swap.Epoch, swap.Reason)
	if _, err := d.Start("node "+killed, "node", "--name", killed); err != nil {
		return err
	}
	status, err = d.AwaitHealth(ctx)
	if err != nil {
		return err
	}
	for _, n := range status.Nodes {
		if n.Name == killed {
			d.say("  %s was restarted, and is %s", n.Name, n.Role)
		}
	}
	return nil
}

func (d *demo) audit(replies io.Reader) error {
	received, err := os.Open(d.Path(upstreamOutput))
	if err != nil {
		return err
	}
	defer received.Close()
	d.say("\nAudit of %s requests", humanize.Comma(requests))
	clean := true
	for _, record := range []struct {
		name  string
		lines io.Reader
	}{{"the upstream's output", received}, {"the replies", replies}} {
		a, err := auditLines(record.lines, requests, bodySize)
		if err != nil {
			return err
		}
		d.say("  %-22s %v", record.name+":", a)
		clean = clean && a.clean()
	}
	if !clean {
		return errors.New("the audit failed")
	}
	d.say("\nEvery request ran exactly once, in order.")
	return nil
}
