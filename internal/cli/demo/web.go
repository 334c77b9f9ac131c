package demo

import (
	"context"
	"net"
	"time"
)

const (
	killEvery = 20 * time.Second
	stayDown  = 4 * time.Second
)

// keepRunning serves the dashboard under a light load until ctx ends.
func (d *demo) keepRunning(ctx context.Context) error {
	spare, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return err
	}
	spare.Close()
	// The host of the dashboard is never killed, so a node hands over first.
	kind, host := "arbiter", "x"
	if d.Quorum {
		kind, host = "node", "c"
	}
	d.Kill(kind + " " + host)
	d.Kill("upstream") // It stops filling its file.
	if _, err := d.Start(kind+" "+host, kind, "--name", host, "--http", spare.Addr().String()); err != nil {
		return err
	}
	if _, err := d.Start("upstream", "upstream"); err != nil {
		return err
	}
	if _, err := d.AwaitHealth(ctx); err != nil {
		return err
	}
	for name, rate := range map[string]string{"desk-1": "6000", "desk-2": "3000", "till-7": "200"} {
		if _, err := d.StartTerminal(name, "publish", "--rate", rate, "--count", "1000000000000", "--json"); err != nil {
			return err
		}
	}
	d.say("\nThe dashboard is at http://%s/", spare.Addr())
	d.say("To try other commands: export UNDERSTUDY_CONFIG=%s", d.file)
	d.say("The primary is killed every %v. Ctrl-C ends the demo.", killEvery)
	for sleep(ctx, killEvery-stayDown) {
		if err := d.killPrimary(ctx, host); err != nil {
			return err
		}
	}
	return nil
}

// killPrimary leaves the cluster alone if the viewer has broken or drained part of it.
func (d *demo) killPrimary(ctx context.Context, spared string) error {
	status, err := d.Admin.Status(ctx)
	if err != nil || len(status.Problems) > 0 {
		return nil
	}
	name := *status.Primary
	if name == spared {
		if d.Admin.Switchover(ctx) != nil {
			return nil
		}
		return d.killPrimary(ctx, spared)
	}
	d.say("  kill -9 %d (node %s, the primary)", d.processes["node "+name].Pid, name)
	d.Kill("node " + name)
	if sleep(ctx, stayDown) {
		_, err = d.Start("node "+name, "node", "--name", name)
	}
	return err
}

func sleep(ctx context.Context, period time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(period):
		return true
	}
}
