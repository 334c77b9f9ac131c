package config

import (
	"net/url"
	"strings"
	"testing"
	"time"
)

func TestPeriodsFollowTheSchedule(t *testing.T) {
	const monday = 21921 // It is 7 January 2030.
	for _, c := range []struct {
		schedule, at string
		index        int
		open         bool
	}{
		{"", "2030-01-07T12:00:00Z", 0, true},
		{"08:00-17:00", "2030-01-07T13:59:59Z", monday - 1, false},
		{"08:00-17:00", "2030-01-07T14:00:09Z", monday, false},
		{"08:00-17:00", "2030-01-07T14:00:10Z", monday, true},
		{"08:00-17:00", "2030-01-07T22:59:50Z", monday, false},
		{"08:00-17:00", "2030-07-08T13:00:10Z", monday + 182, true},
		{"17:00-16:00", "2030-01-08T12:00:00Z", monday, true},
		{"Sun 17:00-Fri 16:00", "2030-01-11T21:00:00Z", monday - 1, true},
		{"Sun 17:00-Fri 16:00", "2030-01-12T12:00:00Z", monday - 1, false},
		{"Sun 17:00-Fri 16:00", "2030-01-13T23:01:00Z", monday + 6, true},
	} {
		var k checker
		f := FIX{Guard: 10 * time.Second, schedule: k.schedule(c.schedule, "America/Chicago")}
		at, err := time.Parse(time.RFC3339, c.at)
		if index, open := f.PeriodAt(at); err != nil || k.faults != nil || index != c.index || open != c.open {
			t.Errorf("%+v: period %d, open %v; %v %v", c, index, open, err, k.faults)
		}
	}
}

func TestAFIXTableNamesItsFaults(t *testing.T) {
	const venue = "fix://venue:1?sender=G&target=V"
	for cure, c := range map[string]struct {
		url   string
		table fixFile
	}{
		"a shell needs the quotes": {"fix://venue:1?sender=G", fixFile{}},
		"no effect":                {"http://server", fixFile{Rate: "10"}},
		"141":                      {venue, fixFile{LogonFields: []string{"141=Y"}}},
		"fix.credentials_file":     {venue, fixFile{LogonFields: []string{"554=secret"}}},
		"whole seconds":            {venue, fixFile{Heartbeat: "1500ms"}},
		"application message":      {venue, fixFile{MessageTypes: []string{"4"}}},
		"left to terminals":        {venue, fixFile{HeaderTags: []value{"34"}}},
		"alias of its own":         {venue, fixFile{Aliases: []string{"a=x", "b=x"}}},
		"a week's":                 {venue, fixFile{Schedule: "Sun 17:00-16:00"}},
	} {
		var k checker
		u, _ := url.Parse(c.url)
		(&file{FIX: c.table}).fix(&k, Upstream{URL: u})
		if len(k.faults) != 1 || !strings.Contains(k.faults[0].Error(), cure) || strings.Contains(k.faults[0].Error(), "secret") {
			t.Errorf("want one fault with %q, got %v", cure, k.faults)
		}
	}
}
