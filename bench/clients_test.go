package main

import (
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/test/lan"
)

func TestEachLanguageRuns(t *testing.T) {
	lan.Require(t, "ip", "nft", "bash", "cc", "python3")
	chosen, err := choose("clients-rate", "", false)
	if err != nil {
		t.Fatal(err)
	}
	r := newRun(options{rounds: 1, duration: 300 * time.Millisecond}, t.Output())
	r.play(chosen[0])
	checkTargetsHaveRatios(t, r)
}
