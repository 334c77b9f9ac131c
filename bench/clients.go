package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/bench/internal/score"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

const (
	flatRequests = 10_000_000
	// clientPatience bounds a run of so many requests.
	clientPatience = 10 * time.Minute
)

// A language is one that has a terminal in the directory clients.
type language string

const (
	inC      language = "C"
	inPython language = "Python"
)

func (l language) of(m score.Measure) score.Measure {
	m.Name += ", " + string(l)
	return m
}

var (
	residentFirst = score.Measure{Name: "memory after a million", Unit: "MB"}
	residentLast  = score.Measure{Name: "memory after ten million", Unit: "MB"}
)

func clientsScenarios() []scenario {
	flat := func(l language) target {
		return between(string(l)+"'s memory after ten million requests ÷ after one", l.of(residentLast), l.of(residentFirst), score.AtMost(1.1))
	}
	return []scenario{
		{
			name: "clients-rate", contenders: ours, measure: clientsRate,
			about: "One stream as fast as it goes, from Go, C and Python in turn. For Python, 250,000 a second also meets the target.",
			targets: []target{
				between("C's rate ÷ Go's", inC.of(rateMeasure), rateMeasure, score.AtLeast(0.9)),
				between("Python's rate ÷ Go's", inPython.of(rateMeasure), rateMeasure, score.AtLeast(0.5)),
			},
		},
		{
			name: "clients-round-trip", contenders: ours, measure: clientsRoundTrip,
			about: "One call at a time, from Go, C and Python in turn.",
			targets: []target{
				between("C's p50 ÷ Go's", inC.of(p50), p50, score.AtMost(1.15)),
				between("Python's p50 ÷ Go's", inPython.of(p50), p50, score.AtMost(1.5)),
			},
		},
		{
			name: "clients-memory", contenders: ours, measure: clientsMemory, once: true,
			about:   "Ten million requests from C, and from Python.",
			targets: []target{flat(inC), flat(inPython)},
		},
	}
}

func clientsRate(t *trial) {
	t.besideGo("rate", rateMeasure, func() { t.record(rateMeasure, t.sample(t.flatOut(bodySize)).Rate) })
}

func clientsRoundTrip(t *trial) {
	t.besideGo("call", p50, func() { t.record(p50, micros(t.sample(smallCalls), 50)) })
}

// besideGo measures each language, and starts with another in each round.
func (t *trial) besideGo(mode string, m score.Measure, inGo func()) {
	c := t.buildClients()
	in := func(l language) func() {
		return func() {
			_, value := c.run(l, mode, min(t.duration/3, time.Second).Seconds(), t.duration.Seconds())
			t.record(l.of(m), value)
		}
	}
	turns := []func(){inGo, in(inC), in(inPython)}
	for i := range turns {
		turns[(t.round+i)%len(turns)]()
	}
}

func clientsMemory(t *trial) {
	c := t.buildClients()
	for _, l := range []language{inC, inPython} {
		first, last := c.run(l, "memory", flatRequests/10, flatRequests)
		t.record(l.of(residentFirst), first/1e6)
		t.record(l.of(residentLast), last/1e6)
	}
}

// clients are the terminals in other languages, ready to run.
type clients struct {
	*trial
	commands map[language][]string
	env      []string
}

func (t *trial) buildClients() clients {
	lan.Require(t, "bash", "cc", "python3")
	output := func(program string, args ...string) string {
		out, err := exec.Command(program, args...).CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v: %s", program, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	root, dir := output("go", "list", "-m", "-f", "{{.Dir}}", "github.com/understudy-ha/understudy"), t.TempDir()
	sources, program, lib := filepath.Join(root, "bench/clients"), filepath.Join(dir, "terminal"), filepath.Join(dir, "lib")
	output(filepath.Join(root, "clients/c/build.sh"), dir)
	output("cc", "-O2", "-o", program, filepath.Join(sources, "terminal.c"), "-I", filepath.Join(dir, "include"), "-L", lib, "-lunderstudy")
	return clients{
		trial:    t,
		commands: map[language][]string{inC: {program}, inPython: {"python3", "-B", filepath.Join(sources, "terminal.py")}},
		env: append(os.Environ(), "UNDERSTUDY_CONFIG="+t.gateway.Config, "LD_LIBRARY_PATH="+lib,
			"PYTHONPATH="+filepath.Join(root, "clients/python")),
	}
}

// run returns a terminal's figures for two periods.
func (c clients) run(l language, mode string, firstPeriod, secondPeriod float64) (first, second float64) {
	command := c.commands[l]
	cmd := exec.Command(command[0], append(command[1:], mode, fmt.Sprint(firstPeriod), fmt.Sprint(secondPeriod))...)
	cmd.Env = c.env
	p := rig.TerminalHost(c.lan, 0).StartCmd(cmd)
	if p.Wait(clientPatience+2*c.duration) != 0 {
		c.Fatalf("%s: %s", l, p.Stderr())
	}
	_, err := fmt.Sscan(p.Stdout(), &first, &second)
	rig.Must(c, err)
	return first, second
}
