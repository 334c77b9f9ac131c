package rig

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

// A Load is a set of running load processes.
type Load struct {
	t         lan.T
	system    *System
	terminals []terminal
	used      map[Part]Usage
}

type terminal struct {
	*lan.Process
	marks, answers *os.File
	intervals      *json.Decoder
}

// StartLoad runs the plan in a process on each host, and returns once all have
// opened their streams.
func StartLoad(t lan.T, s *System, plan load.Plan, hosts []*lan.Host) *Load {
	ld := &Load{t: t, system: s}
	command := s.Terminal(plan)
	for _, h := range hosts {
		stdin, marks := pipe(t)
		answers, stdout := pipe(t)
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Stdin, cmd.Stdout = stdin, stdout
		ld.terminals = append(ld.terminals, terminal{h.StartCmd(cmd), marks, answers, json.NewDecoder(answers)})
		Must(t, stdin.Close())
		Must(t, stdout.Close())
	}
	ld.Mark()
	return ld
}

// TerminalHost returns the host of the i-th load process.
func TerminalHost(l *lan.LAN, i int) *lan.Host { return l.Host(fmt.Sprint("terminal", i)) }

func pipe(t lan.T) (r, w *os.File) {
	r, w, err := os.Pipe()
	Must(t, err)
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

// A Sample is what happened between two marks, over all load processes.
type Sample struct {
	Replies      int64
	Rate         float64 // It is in replies a second.
	PerStream    []int64
	Gap, Silence time.Duration // They are as in [load.Interval].
	Allocs       uint64        // It counts those of the load processes.
	Latency      *hdrhistogram.Histogram
	Used         map[Part]Usage
}

// Mark returns the sample since the last mark. It leaves out servers that have
// ended, so usage holds only for a sample in which none ended or started.
func (ld *Load) Mark() Sample {
	for _, term := range ld.terminals {
		_, err := term.marks.WriteString("\n")
		ld.check(term, err)
	}
	s := Sample{Latency: load.NewHistogram(), Used: map[Part]Usage{}}
	used := map[Part]Usage{}
	for _, part := range Parts {
		used[part] = Used(ld.t, ld.Running(part)...)
		s.Used[part] = used[part].since(ld.used[part])
	}
	ld.used = used

	for _, term := range ld.terminals {
		var iv load.Interval
		Must(ld.t, term.answers.SetReadDeadline(time.Now().Add(Patience)))
		ld.check(term, term.intervals.Decode(&iv))
		latency, err := hdrhistogram.Decode(iv.Latency)
		Must(ld.t, err)
		s.Latency.Merge(latency)
		s.Replies += latency.TotalCount()
		s.Rate += float64(latency.TotalCount()) / iv.Elapsed.Seconds()
		s.PerStream = append(s.PerStream, iv.PerStream...)
		s.Gap, s.Silence = max(s.Gap, iv.Gap), max(s.Silence, iv.Silence)
		s.Allocs += iv.Allocs
	}
	return s
}

// Running returns the live processes that have a part.
func (ld *Load) Running(part Part) (live []*lan.Process) {
	for _, p := range ld.system.Servers[part] {
		if !p.Exited() {
			live = append(live, p)
		}
	}
	if part == Terminal {
		for _, term := range ld.terminals {
			live = append(live, term.Process)
		}
	}
	return live
}

// Stop ends the load, and fails the trial unless every request got its reply.
func (ld *Load) Stop() {
	for _, term := range ld.terminals {
		Must(ld.t, term.marks.Close())
	}
	for _, term := range ld.terminals {
		if term.Wait(Patience) != 0 {
			ld.t.Fatalf("load: %s", term.Stderr())
		}
	}
}

func (ld *Load) check(term terminal, err error) {
	if err != nil {
		term.Kill()
		ld.t.Fatalf("load: %v: %s", err, term.Stderr())
	}
}
