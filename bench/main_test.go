package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/bench/internal/score"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

func TestMain(m *testing.M) {
	rig.PlayRole()
	lan.MainWithBinary(m)
}

func TestChoose(t *testing.T) {
	for _, c := range []struct{ run, contenders, want string }{
		{"kill,rate", "", "rate kill"},
		{"call-", "", "call-1 call-256"},
		{"cost", "nats", "idle"},
		{"false-swaps", "", "false-swaps"},
		{"rate,nope", "", `no scenario or family is called "nope": see -list`},
		{"targets", "reverse-proxies", "http-64"},
		{"rate", "baseline", "the contender baseline needs -baseline DIR"},
		{"loss", "relay", "relay takes no part in loss: see -list"},
	} {
		chosen, err := choose(c.run, c.contenders, false)
		var got []string
		for _, s := range chosen {
			got = append(got, s.name)
		}
		if err != nil {
			got = append(got, err.Error())
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("-run %q -contenders %q: %q, want %q", c.run, c.contenders, got, c.want)
		}
	}
	if all, _ := choose("", "", false); slices.ContainsFunc(all, func(s scenario) bool { return s.soak }) {
		t.Error("a soak runs by default")
	}
}

func TestEveryContenderRuns(t *testing.T) {
	lan.Require(t, "ip", "nft")
	chosen, err := choose("round-trip,kill,accept-memory,journal,http-64,target-publish", "", false)
	if err != nil {
		t.Fatal(err)
	}
	r := newRun(options{rounds: 1, repeats: 2, duration: 500 * time.Millisecond}, t.Output())
	for _, s := range chosen {
		r.play(s)
		for _, c := range s.contenders {
			if !slices.ContainsFunc(r.sheet.Rows, func(row *score.Row) bool {
				v, _ := row.Value(c.name)
				return row.Scenario == s.name && v > 0
			}) {
				t.Errorf("%s has no figure for %s", s.name, c)
			}
		}
	}
	checkTargetsHaveRatios(t, r)
}

func TestFailedTrialLeavesNoFigure(t *testing.T) {
	lan.Require(t, "ip", "nft")
	r := newRun(options{rounds: 1}, t.Output())
	r.play(scenario{name: "doomed", contenders: []*contender{bareRelay}, measure: func(t *trial) {
		t.record(rateMeasure, 1)
		t.Fatalf("on purpose")
	}})
	if len(r.sheet.Rows) != 0 || !slices.Equal(r.sheet.Failures, []string{"`doomed`, relay: on purpose"}) {
		t.Errorf("rows %v, failures %q", r.sheet.Rows, r.sheet.Failures)
	}
}
