package config

import (
	"regexp"
	"slices"
	"strconv"
	"time"
)

// A schedule repeats every day or every week. The zero value is one period with no end.
type schedule struct {
	days       int // It repeats after so many.
	start, end int // They count minutes on the zone's clock, from a midnight that begins the cycle.
	zone       *time.Location
}

const minutesPerDay = 24 * 60

var (
	scheduleForm = regexp.MustCompile(`^(?:(\w{3}) )?([01]\d|2[0-3]):([0-5]\d)-(?:(\w{3}) )?([01]\d|2[0-3]):([0-5]\d)$`)
	weekdays     = []string{"Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed"} // Unix time begins on a Thursday.
)

func (k *checker) schedule(text, zoneName string) (s schedule) {
	zone, err := time.LoadLocation(zoneName)
	if err != nil || zoneName == "Local" {
		k.fail("fix.time_zone", `%q is not a zone that this host knows: write one such as "America/Chicago"`, zoneName)
		return s
	}
	if text == "" {
		return s
	}
	parts := scheduleForm.FindStringSubmatch(text)
	weekly := parts != nil && slices.Contains(weekdays, parts[1]) && slices.Contains(weekdays, parts[4])
	if parts == nil || !weekly && parts[1]+parts[4] != "" {
		k.fail("fix.schedule", `%q will not do: write a day's hours as "08:00-17:30", or a week's as "Sun 17:00-Fri 16:00"`, text)
		return s
	}
	minutes := func(parts []string) int {
		hour, _ := strconv.Atoi(parts[1]) // The form has seen to both.
		minute, _ := strconv.Atoi(parts[2])
		return max(slices.Index(weekdays, parts[0]), 0)*minutesPerDay + hour*60 + minute
	}
	s = schedule{days: 1, start: minutes(parts[1:4]), end: minutes(parts[4:7]), zone: zone}
	if weekly {
		s.days = 7
	}
	if s.end <= s.start {
		s.end += s.days * minutesPerDay
	}
	return s
}

// at returns the time that lies so many minutes after the midnight that begins a day of Unix time.
func (s schedule) at(day, minutes int) time.Time {
	return time.Date(1970, time.January, 1+day, 0, minutes, 0, 0, s.zone)
}

// PeriodAt returns the index of the last period to have begun by t, and whether the
// session should be open then. With no schedule, the index is zero. Otherwise it is the
// day, counted from 1970, on which the period began.
func (c *FIX) PeriodAt(t time.Time) (index int, open bool) {
	s := c.schedule
	if s.days == 0 {
		return 0, true
	}
	day := int(t.Unix()/(60*minutesPerDay))/s.days*s.days + s.days
	for s.at(day, s.start).After(t) {
		day -= s.days
	}
	open = !t.Before(s.at(day, s.start).Add(c.Guard)) && t.Before(s.at(day, s.end).Add(-c.Guard))
	return day + s.start/minutesPerDay, open
}
