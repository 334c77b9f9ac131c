package main

import (
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/understudy-ha/understudy/bench/internal/gateway"
	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/bench/internal/score"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

// A trial is one contender's turn at a scenario. It is a [lan.T]: a failure
// ends the trial, and the run goes on without its figures.
type trial struct {
	*run
	scenario  scenario
	contender *contender
	round     int
	lan       *lan.LAN
	system    *rig.System
	gateway   *gateway.Gateway // It is nil unless the contender is Understudy.
	terminals []*lan.Process   // These are all the load processes that it has started.

	figures  []figure
	cleanups []func()
	err      error
}

type figure struct {
	score.Measure
	value float64
}

// abort unwinds a failed trial.
type abort struct{}

// attempt calls f with a new trial, and cleans up after it.
func (r *run) attempt(f func(*trial)) (err error) {
	t := &trial{run: r}
	defer func() {
		p := recover()
		for _, cleanup := range slices.Backward(t.cleanups) {
			cleanup()
		}
		if p != nil && p != (abort{}) {
			panic(p)
		}
		err = t.err
	}()
	f(t)
	return nil
}

// startSystem runs the contender on a new LAN.
func (t *trial) startSystem() {
	t.lan = lan.New(t)
	if t.scenario.gro {
		t.lan.EnableGRO()
	}
	t.system = t.contender.start(t)
}

func (t *trial) record(m score.Measure, value float64) {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		t.Fatalf("%s has no value: the measurement was too short", m.Name)
	}
	t.figures = append(t.figures, figure{m, value})
}

func (t *trial) Helper()                          {}
func (t *trial) Cleanup(f func())                 { t.cleanups = append(t.cleanups, f) }
func (t *trial) Failed() bool                     { return t.err != nil }
func (t *trial) Logf(format string, args ...any)  { t.logf(format, args...) }
func (t *trial) Skipf(format string, args ...any) { t.Fatalf(format, args...) }

func (t *trial) Fatalf(format string, args ...any) {
	t.err = fmt.Errorf(format, args...)
	panic(abort{})
}

func (t *trial) TempDir() string {
	dir, err := os.MkdirTemp("", "understudy-bench")
	rig.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
