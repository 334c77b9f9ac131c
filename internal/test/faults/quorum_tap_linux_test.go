package faults

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

func TestTapFollowsAQuorumsPrimary(t *testing.T) {
	r := start(t, threeNodes(config.AckDisk))
	all := r.Desk.StartCmd(r.Command("tap", "--bodies"))
	one := r.Desk.StartCmd(r.Command("tap", "--terminal", "till", "--json"))
	all.Await("at node "+r.primary.Name, patience)
	one.Await("at node "+r.primary.Name, patience)
	publish := func(body string) {
		t.Helper()
		cmd := r.Command("publish", "--name", "till", "--json")
		cmd.Stdin = strings.NewReader(body + "\n")
		r.summary(r.Desk.StartCmd(cmd), 0)
	}
	shows := func(p *lan.Process, texts ...string) {
		t.Helper()
		lan.Eventually(t, patience, fmt.Sprintf("a line has %q", texts), func() bool {
			for line := range strings.Lines(p.Stdout()) {
				found := true
				for _, text := range texts {
					found = found && strings.Contains(line, text)
				}
				if found {
					return true
				}
			}
			return false
		})
	}
	publish("before")
	for _, group := range []string{"request", "confirm", "response"} {
		shows(all, "group="+group, "terminal=till", "body=before")
	}
	r.primary.Kill()
	publish("after")
	shows(all, "group=request", "body=after")
	shows(all, "group=response", "body=after")
	all.Await("the primary has changed", patience)

	// A tap that stands still misses datagrams, and holds nothing up.
	all.Freeze()
	flood := r.load(loadOptions{size: 1000, lines: 6000})
	flood.flood.Store(true)
	flood.reaches(flood.lines)
	all.Thaw()
	lan.Eventually(t, patience, "the tap says what it missed", func() bool { return strings.Contains(all.Stderr(), "missed") })

	publish("amid-others")
	shows(one, `"group":"response"`, `"terminal":"till"`, `"bytes":11`)
	one.Signal(syscall.SIGINT)
	if code := one.Wait(patience); code != 0 || strings.Contains(one.Stdout(), "body") || strings.Contains(one.Stderr(), "missed") {
		t.Errorf("exit %d\n%s%s", code, one.Stdout(), one.Stderr())
	}
	r.refused("not a group", "tap", "--group", "control")
}
