package main

import "github.com/understudy-ha/understudy/bench/internal/score"

func journalScenarios() []scenario {
	return []scenario{{
		name: "journal", contenders: releases, measure: journalCost,
		about: "One stream at full rate, then with `upstream --state` in `$TMPDIR`, which must be a real disk for the figure to mean anything. The percentiles have the journal, and one in flight.",
	}}
}

func journalCost(t *trial) {
	without := t.sample(t.flatOut(bodySize))
	t.gateway.Journal(t.TempDir())
	with := t.sample(t.flatOut(bodySize))
	t.record(score.Measure{Name: "rate, with ÷ without", Unit: "%"}, 100*with.Rate/without.Rate)
	t.record(score.Measure{Name: "rate with", Unit: "requests/s"}, with.Rate)
	t.record(score.Measure{Name: "rate without", Unit: "requests/s"}, without.Rate)
	t.recordCPU(with)
	t.recordLatency(t.sample(oneInFlight), 0, 50, 99)
}
