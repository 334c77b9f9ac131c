// Package settingscheck holds simulated members of the settings store to its
// promises. It sees only what their callers see.
package settingscheck

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/mono"
)

// Config describes the simulation.
type Config struct {
	Members []string
	// Within is how long a write may take to end: the lifetime, plus the longest
	// that the simulation pauses a member.
	Within time.Duration
	// Prompt says that every record is received, or lost, within a quarter of
	// the lifetime. Then writes that were not confirmed keep their order too.
	Prompt bool
}

// A Checker is told, in order, all that happens at every member. An error from
// any method is a broken promise.
type Checker struct {
	cfg    Config
	step   int
	shown  map[string]map[string]settings.Version // It is indexed by member, then by key.
	open   map[string][]*write                    // It is indexed by member.
	writes map[string][]*write                    // It is indexed by key.
	live   map[settings.Stamp]settings.Version    // It has every version that was ever live.
	newest map[string]settings.Stamp              // It has the newest stamp of those for each key.
}

type write struct {
	settings.Version // The stamp is known once it has ended.
	id               settings.WriteID
	start            mono.Time
	began, ended     int            // They count steps, and ended is 0 until the write ends.
	floor            settings.Stamp // This was the key's newest live version when the write began.
}

// New returns a Checker for members that start empty.
func New(cfg Config) *Checker {
	c := &Checker{
		cfg: cfg, shown: map[string]map[string]settings.Version{}, open: map[string][]*write{},
		writes: map[string][]*write{}, live: map[settings.Stamp]settings.Version{}, newest: map[string]settings.Stamp{},
	}
	for _, m := range cfg.Members {
		c.shown[m] = map[string]settings.Version{}
	}
	return c
}

// Began notes a write that the member v.Via took. v has no stamp.
func (c *Checker) Began(now mono.Time, id settings.WriteID, v settings.Version) {
	c.step++
	w := &write{Version: v, id: id, start: now, began: c.step, floor: c.newest[v.Key]}
	c.open[v.Via] = append(c.open[v.Via], w)
	c.writes[v.Key] = append(c.writes[v.Key], w)
}

// Stopped notes that a member's run has ended, and its writes with it.
func (c *Checker) Stopped(member string) { delete(c.open, member) }

// Started takes a member's listing, once it has restored its journal.
func (c *Checker) Started(member string, items []settings.Item) error {
	restored := map[string]bool{}
	for _, item := range items {
		restored[item.Key] = true
		if item.Version != c.shown[member][item.Key] {
			if err := c.changed(member, item.Version); err != nil {
				return fmt.Errorf("after a restart: %w", err)
			}
		}
	}
	if shown := len(c.shown[member]); len(restored) != shown {
		return fmt.Errorf("%s restored %d of its %d keys", member, len(restored), shown)
	}
	return nil
}

// Observe takes the Changes and Results in a member's output.
func (c *Checker) Observe(now mono.Time, member string, out *settings.Output) error {
	for _, v := range out.Changes {
		if err := c.changed(member, v); err != nil {
			return err
		}
	}
	for _, r := range out.Results {
		if err := c.ended(member, r); err != nil {
			return err
		}
	}
	if open := c.open[member]; len(open) > 0 && now.Sub(open[0].start) > c.cfg.Within {
		return fmt.Errorf("write %d at %s has not ended after %v", open[0].id, member, now.Sub(open[0].start))
	}
	return nil
}

func (c *Checker) changed(member string, v settings.Version) error {
	if was := c.shown[member][v.Key]; !v.Stamp.After(was.Stamp) {
		return fmt.Errorf("%s went back from %+v to %+v", member, was, v)
	}
	if other, ok := c.live[v.Stamp]; ok && other != v {
		return fmt.Errorf("%+v and %+v share a stamp", other, v)
	}
	if !slices.ContainsFunc(c.writes[v.Key], func(w *write) bool {
		made := w.Version
		if w.ended == 0 {
			made.Stamp = v.Stamp
		}
		return made == v
	}) {
		return fmt.Errorf("%s shows %+v, which nobody wrote", member, v)
	}
	c.shown[member][v.Key], c.live[v.Stamp] = v, v
	if v.Stamp.After(c.newest[v.Key]) {
		c.newest[v.Key] = v.Stamp
	}
	return nil
}

func (c *Checker) ended(member string, r settings.Result) error {
	open := c.open[member]
	i := slices.IndexFunc(open, func(w *write) bool { return w.id == r.ID })
	if i < 0 {
		return fmt.Errorf("%s ended write %d, which is not under way", member, r.ID)
	}
	c.step++
	w := open[i]
	c.open[member], w.ended, w.Stamp = slices.Delete(open, i, i+1), c.step, r.Stamp
	switch {
	case r.Err != nil && !errors.Is(r.Err, settings.ErrNotConfirmed):
		return r.Err
	case r.Err != nil && !w.stamped():
		return nil
	case !w.Stamp.After(w.floor):
		return fmt.Errorf("%+v ranks below %v, which was live when it began", w.Version, w.floor)
	case r.Err != nil:
		return nil
	}
	holds := func(m string) bool { return !w.Stamp.After(c.shown[m][w.Key].Stamp) }
	others := slices.DeleteFunc(slices.Clone(c.cfg.Members), holds)
	if !holds(member) || 2*len(others) >= len(c.cfg.Members) {
		return fmt.Errorf("%+v was confirmed, but is not live at %q", w.Version, others)
	}
	return nil
}

func (w *write) stamped() bool { return w.Stamp != settings.Stamp{} }

// Settled takes every member's listing, by name, after a time without faults
// or writes. It also checks the order of all writes.
func (c *Checker) Settled(listings map[string][]settings.Item) error {
	keys := slices.Sorted(maps.Keys(c.newest))
	want := make([]settings.Item, len(keys))
	for i, key := range keys {
		want[i] = settings.Item{Version: c.live[c.newest[key]], State: settings.Live}
		if want[i].Deleted {
			want[i].State = settings.Deleted
		}
		if err := c.checkOrder(c.writes[key]); err != nil {
			return err
		}
	}
	for _, m := range c.cfg.Members {
		if !slices.Equal(listings[m], want) || len(c.open[m]) > 0 {
			return fmt.Errorf("%s has %d writes under way and lists %+v, not %+v", m, len(c.open[m]), listings[m], want)
		}
	}
	return nil
}

// checkOrder takes the writes of one key, in the order in which they began.
func (c *Checker) checkOrder(writes []*write) error {
	for i, later := range writes {
		for _, earlier := range writes[:i] {
			if !later.stamped() || !earlier.Stamp.After(later.Stamp) {
				continue
			}
			if earlier.Stamp.Run == later.Stamp.Run {
				return fmt.Errorf("one writer's %+v outranks its later %+v", earlier.Version, later.Version)
			}
			if _, live := c.live[earlier.Stamp]; c.cfg.Prompt && live && earlier.ended < later.began {
				return fmt.Errorf("%+v outranks %+v, which began after it ended", earlier.Version, later.Version)
			}
		}
	}
	return nil
}
