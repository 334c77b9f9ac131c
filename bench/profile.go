package main

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

// profileMargin is the time that perf gets to start, and to save its symbols.
const profileMargin = 2 * time.Second

// holdForProfile keeps the system under its load, lists its processes, and prints
// a command that records them. It does not run that command, because perf cannot
// sample the kernel from inside the benchmark's user namespace.
func (t *trial) holdForProfile(terminals ...*lan.Process) {
	t.profiles++
	name := fmt.Sprintf("%s.%s.%d.perf", t.scenario.name, t.contender, t.profiles)
	var all, byPart []string
	for _, part := range rig.Parts {
		processes := t.system.Servers[part]
		if part == rig.Terminal {
			processes = terminals
		}
		for _, p := range processes {
			if !p.Exited() {
				all = append(all, strconv.Itoa(p.Pid()))
				byPart = append(byPart, fmt.Sprint(part, " ", p.Pid()))
			}
		}
	}
	t.logf("%s: %s", name, strings.Join(byPart, ", "))
	path := "'" + strings.ReplaceAll(filepath.Join(t.out, name), "'", `'\''`) + "'"
	fmt.Printf("perf record -g -o %s -p %s -- sleep %g\n", path, strings.Join(all, ","), t.profile.Seconds())
	time.Sleep(t.profile + profileMargin)
}
