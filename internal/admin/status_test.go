package admin

import (
	"slices"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
)

type memberAnswers = map[string]report.Member

var pair = &config.Config{Nodes: []config.Node{{Name: "a"}, {Name: "b"}}, Arbiters: []config.Arbiter{{Name: "x", Weight: 7}}}

func healthy() memberAnswers {
	node := func(name string, role report.Role) report.Member {
		return report.Member{Name: name, Role: role, Up: true, Epoch: 1, Hears: []string{"a", "b", "x"}, File: SharedKeys(pair),
			Node: &report.Node{Upstream: true, Following: new("x"), Standby: role == report.Backup}}
	}
	return memberAnswers{"a": node("a", report.Primary), "b": node("b", report.Backup), "x": {Name: "x", Role: report.Arbiter, Up: true, Hears: []string{"a", "b"}}}
}

func TestHealthAndItsReasons(t *testing.T) {
	role := func(name string, role report.Role, epoch uint64) func(memberAnswers) {
		return func(all memberAnswers) {
			m := all[name]
			m.Role, m.Epoch = role, epoch
			all[name] = m
		}
	}
	for _, c := range []struct {
		spoil    func(memberAnswers)
		health   report.Health
		primary  string
		problems []string
	}{
		{func(memberAnswers) {}, report.OK, "a", nil},
		{func(m memberAnswers) { delete(m, "b") }, report.Degraded, "a", []string{"node b does not answer"}},
		{func(m memberAnswers) { delete(m, "x") }, report.Degraded, "a", []string{"arbiter x does not answer"}},
		{func(m memberAnswers) { m["b"].Drained = true }, report.Degraded, "a", []string{"node b is drained"}},
		{func(m memberAnswers) { m["b"].Following = nil }, report.Degraded, "a", []string{"node b follows no arbiter"}},
		{func(m memberAnswers) { m["b"].Upstream = false }, report.Degraded, "a", []string{"node b cannot reach the upstream"}},
		{func(m memberAnswers) { m["b"].Standby = false }, report.Degraded, "a", []string{"no node is ready to take over"}},
		{func(m memberAnswers) { m["x"].Hears[1] = "" }, report.Degraded, "a", []string{"x does not hear b"}},
		{func(m memberAnswers) { m["a"].Stalled = 7 }, report.Degraded, "a", []string{"requests wait, and the upstream has answered none for 7 s"}},
		{func(m memberAnswers) { m["a"].Handicaps = []report.Handicap{report.DeafToRequests} }, report.Down, "a", []string{"node a hears nothing on the request group"}},
		{role("b", report.Starting, 0), report.Degraded, "a", []string{"node b is starting"}},
		{role("b", report.Primary, 2), report.Degraded, "b", []string{"both a and b claim to be primary"}},
		{func(m memberAnswers) { m["a"].Upstream = false }, report.Down, "a", []string{"node a cannot reach the upstream"}},
		{func(m memberAnswers) { delete(m, "a") }, report.Down, "", []string{"node a does not answer", "no node is primary"}},
	} {
		all := healthy()
		c.spoil(all)
		got, primary := summarise(pair, all), ""
		if got.Primary != nil {
			primary = *got.Primary
		}
		if got.Health != c.health || primary != c.primary || !slices.Equal(got.Problems, c.problems) {
			t.Errorf("%s, primary %q, %q; want %s, %q, %q", got.Health, primary, got.Problems, c.health, c.primary, c.problems)
		}
		if len(got.Nodes) != 2 || len(got.Arbiters) != 1 || got.Arbiters[0].Weight != 7 {
			t.Errorf("%q: not every member is listed: %+v", c.problems, got)
		}
	}
}

func TestHistoryHasEachSwapOnceAtItsFirstSighting(t *testing.T) {
	swap := func(second int64, epoch uint64, primary string) report.Swap {
		return report.Swap{Time: time.Unix(second, 0), Epoch: epoch, Primary: primary}
	}
	all := healthy()
	for name, history := range map[string][]report.Swap{
		"a": {swap(25, 2, "b"), swap(30, 3, "a")}, // It has restarted.
		"b": {swap(11, 1, "a"), swap(20, 2, "b"), swap(31, 3, "a")},
		"x": {swap(10, 1, "a"), swap(21, 2, "b")},
	} {
		m := all[name]
		m.History = history
		all[name] = m
	}
	if got, want := summarise(pair, all).History, []report.Swap{swap(10, 1, "a"), swap(20, 2, "b"), swap(30, 3, "a")}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestForecastTellsASpareArbiterFromTheOnlyOne(t *testing.T) {
	twoArbiters := *pair
	twoArbiters.Arbiters = []config.Arbiter{{Name: "x"}, {Name: "y"}}
	all := healthy()
	want := report.Failover{Survived: true, Text: "Losing node a would be survived: node b would take over."}
	if got := summarise(&twoArbiters, all); got.Health != report.Degraded || got.Failover != want {
		t.Errorf("without the spare: %s, %+v", got.Health, got.Failover)
	}
	delete(all, "x")
	all["b"].Following, all["b"].Standby = nil, false
	want = report.Failover{Text: "Losing node a would not be survived: node b follows no arbiter."}
	if got := summarise(pair, all); got.Health != report.Degraded || got.Failover != want {
		t.Errorf("without the only one: %s, %+v", got.Health, got.Failover)
	}
}

func TestOnlyAHarmfulDifferenceDegrades(t *testing.T) {
	for _, c := range []struct {
		key, a, b string
		health    report.Health
	}{
		{"limits.streams", "10", "20", report.OK},
		{"failover.beat", "10ms", "20ms", report.OK},
		{"failover.beat", "10ms", "40ms", report.Degraded},
		{"connector.deduplicates", "false", "true", report.Degraded},
		{"upstream", "http://one", "http://two", report.Degraded},
	} {
		all := healthy()
		all["a"].File[missesKey], all["b"].File[missesKey] = "5", "5"
		all["a"].File[c.key], all["b"].File[c.key] = c.a, c.b
		got := summarise(pair, all)
		if got.Health != c.health || len(got.Differences) != 1 || DescribeDifference(got.Differences[0]) != c.key+" (a has "+c.a+", b has "+c.b+")" {
			t.Errorf("%+v: %s, %+v", c, got.Health, got.Differences)
		}
	}
}
