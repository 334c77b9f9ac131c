package admin

import (
	"slices"
	"strings"
	"testing"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
)

func TestHealthOfAService(t *testing.T) {
	cfg := &config.Config{Upstream: config.Upstream{Service: true}, Quorum: config.Quorum{Ack: config.AckDisk}}
	names := []string{"a", "b", "c"}
	var roster []report.RosterEntry
	for i, name := range names {
		roster = append(roster, report.RosterEntry{Name: name, ID: uint64(i + 1), Standing: report.Voter})
	}
	for _, c := range []struct {
		replicas [3]report.Replica
		problems []string // Each is how one begins.
	}{
		{},
		{[3]report.Replica{1: {Restoring: true}}, []string{"node b is restoring its state from a snapshot"}},
		{[3]report.Replica{{SnapshotError: "no space"}}, []string{"node a cannot write a snapshot, so its log grows: no space"}},
		{[3]report.Replica{2: {DiffersFrom: []string{"a"}}}, []string{"node c has had other outcomes than a:"}},
		{[3]report.Replica{{DiffersFrom: []string{"b", "c"}}, {DiffersFrom: []string{"a", "c"}}, {DiffersFrom: []string{"a", "b"}}},
			[]string{"node a has had other outcomes than b and c:", "node b has had other outcomes than c:"}},
	} {
		all := memberAnswers{}
		for i, name := range names {
			q := &report.Quorum{ID: roster[i].ID, Standing: report.Voter, Members: roster, Applied: 9, DeadLetterLimit: 1, Replica: &c.replicas[i]}
			all[name] = report.Member{Name: name, Role: []report.Role{report.Primary, report.Backup, report.Backup}[i], Up: true, Hears: names,
				File: SharedKeys(cfg), Node: &report.Node{Upstream: true, Standby: i > 0, Quorum: q}}
		}
		want := report.Degraded
		if c.problems == nil {
			want = report.OK
		}
		if got := summarise(cfg, all); got.Health != want || !slices.EqualFunc(got.Problems, c.problems, strings.HasPrefix) {
			t.Errorf("%s, %q; want %s, %q", got.Health, got.Problems, want, c.problems)
		}
	}
}
