package sim

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/machine/member"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/test/settingscheck"
)

// operators write settings through every member during the storm, and lift them
// all after it. A run that needs no stored settings has none, and these methods do
// nothing. The checks leave out the keys under which the members remember journals.
type operators struct {
	w      *world
	hosts  []*settingsHost
	check  *settingscheck.Checker
	active bool     // They write settings.
	keys   []string // These may have been written.

	// Each terminal has a number for the present stretch of time in which no node
	// should let its requests pass. It is zero outside one.
	stops     map[string]stop
	lastStop  stop
	mayReject bool // A halt or a block has been written.
}

type stop int

// A settingsHost is one member's disk and journal.
type settingsHost struct {
	*host
	volume
	member *member.Member
	writes map[settings.WriteID]bool // The operators have begun these in this run.
}

func newOperators(w *world) *operators {
	o := &operators{w: w, stops: map[string]stop{}}
	// A member may be paused for most of a storm, and its clock may be slow.
	cfg := settingscheck.Config{Within: 2*settings.DefaultLifetime + w.plan.storm}
	for _, h := range w.members() {
		o.hosts = append(o.hosts, &settingsHost{host: h, volume: volume{owner: h}})
		cfg.Members = append(cfg.Members, h.name)
	}
	o.check = settingscheck.New(cfg)
	return o
}

func (o *operators) start() {
	o.active = true
	for range 3 {
		o.w.after(o.w.upTo(o.w.plan.storm/2), o.operate)
	}
}

func operated(m *member.Member) []settings.Item {
	return slices.DeleteFunc(m.Settings.List(), func(i settings.Item) bool { return settings.IsJournalKey(i.Key) })
}

func (o *operators) must(err error) {
	if err != nil {
		o.w.fail("settings: %v", err)
	}
}

func (o *operators) host(name string) *settingsHost {
	if o != nil {
		for _, k := range o.hosts {
			if k.name == name {
				return k
			}
		}
	}
	return nil
}

// restore is for a member that has just started.
func (o *operators) restore(m *member.Member) {
	k := o.host(m.Name)
	if k == nil {
		return
	}
	o.must(k.open(settings.JournalOptions()))
	o.must(k.log.Replay(m.Settings.Restore))
	o.must(o.check.Started(k.name, operated(m)))
	k.member, k.writes = m, map[settings.WriteID]bool{}
	if len(operated(m)) > 0 {
		o.w.mark("settings restored")
	}
}

func (o *operators) died(name string, power bool) {
	k := o.host(name)
	if k == nil {
		return
	}
	k.crash(power)
	o.check.Stopped(name)
}

// flush does after each turn what the service does.
func (o *operators) flush(m *member.Member) {
	k := o.host(m.Name)
	if k == nil {
		return
	}
	w, out := o.w, &m.Stored
	out.Changes = slices.DeleteFunc(out.Changes, func(v settings.Version) bool { return settings.IsJournalKey(v.Key) })
	out.Results = slices.DeleteFunc(out.Results, func(r settings.Result) bool { return !k.writes[r.ID] })
	o.must(o.check.Observe(w.now, k.name, out))
	for _, r := range out.Results {
		w.logf("%s: write %d ends: %v", k.name, r.ID, r.Err)
		if r.Err == nil {
			w.mark("write confirmed")
		} else {
			w.mark("write not confirmed")
		}
	}
	out.Results, out.Changes = nil, nil
	o.noteStops()
	if out.Batch.Empty() {
		return
	}
	k.stall = w.upTo(pick(w, time.Millisecond, time.Millisecond, 30*time.Millisecond))
	k.submit(&out.Batch, func(durable journal.Number) {
		m.Settings.Durable(k.now(), durable, out)
		o.flush(m)
	})
}

func (o *operators) operate() {
	w := o.w
	if !w.storm {
		return
	}
	w.after(w.upTo(200*time.Millisecond), o.operate)
	terminal := pick(w, w.terminals...).name
	key := pick(w, "halt", "halt", "block."+terminal, "rate."+terminal, "drain."+pick(w, w.nodes...).name, "app.note")
	value := pick(w, "true", "true: because", "false", "")
	if key == "rate."+terminal {
		value = pick(w, "1", "200", "5000", "")
	}
	k := pick(w, o.hosts...)
	k.after(0, func() {
		if w.storm {
			o.write(k, key, value)
		}
	})
}

// write deletes the key if the value is empty. A refusal changes nothing.
func (o *operators) write(k *settingsHost, key, value string) {
	var id settings.WriteID
	var err error
	if m := k.member; value == "" {
		id, err = m.Settings.Delete(k.now(), k.wall(), key, &m.Stored)
	} else {
		id, err = m.Set(k.now(), k.wall(), key, value)
	}
	o.w.logf("%s: write %d is %s = %q: %v", k.name, id, key, value, err)
	if err != nil {
		return
	}
	k.writes[id] = true
	o.check.Began(o.w.now, id, settings.Version{Key: key, Value: value, Deleted: value == "", Via: k.name})
	if !slices.Contains(o.keys, key) {
		o.keys = append(o.keys, key)
	}
	o.mayReject = o.mayReject || value != "" && (key[0] == 'h' || key[0] == 'b')
}

// lift runs once the storm is mended. The members must converge on what the storm
// left, and then on its deletion.
func (o *operators) lift() {
	if o == nil || !o.active {
		return
	}
	o.w.await(time.Second, o.w.stillStopping) // A node that stops takes its unconfirmed writes along.
	if o.w.chance(0.2) {
		o.writeDeaf()
	}
	o.w.await(3*settings.DefaultLifetime, o.unsettled)
	for _, key := range o.keys {
		k := pick(o.w, o.hosts...)
		o.write(k, key, "")
		k.kick()
	}
	o.w.await(settings.DefaultLifetime, o.unsettled)
	for _, item := range operated(o.hosts[0].member) {
		if item.State != settings.Deleted {
			o.w.fail("%+v outlived its deletion", item)
		}
	}
}

// writeDeaf cuts a writer off partway and for its write's whole lifetime, which
// is longer than a storm.
func (o *operators) writeDeaf() {
	w, k := o.w, pick(o.w, o.hosts...)
	o.write(k, "halt", "true")
	k.kick()
	w.pass(w.upTo(4 * w.plan.delay))
	for _, other := range o.hosts {
		w.network.cut(other.host, k.host, controlOnly)
	}
	w.pass(settings.DefaultLifetime * 5 / 4)
	w.network.mend()
}

func (o *operators) unsettled() string {
	listings := map[string][]settings.Item{}
	for _, k := range o.hosts {
		listings[k.name] = operated(k.member)
	}
	if err := o.check.Settled(listings); err != nil {
		return fmt.Sprint("the settings differ: ", err)
	}
	return ""
}

func (o *operators) noteStops() {
	for _, t := range o.w.terminals {
		passes := slices.ContainsFunc(o.w.nodes, func(n *nodeParty) bool {
			if !n.up || !n.machine.Primary() {
				return false
			}
			rules := n.member.Settings.Snapshot()
			_, halted := rules.Halted()
			_, blocked := rules.Blocked(t.name)
			return !halted && !blocked
		})
		if passes {
			o.stops[t.name] = 0
		} else if o.stops[t.name] == 0 {
			o.lastStop++
			o.stops[t.name] = o.lastStop
		}
	}
}

func (o *operators) stop(terminal string) stop {
	if o == nil {
		return 0
	}
	return o.stops[terminal]
}

// exempt reports whether the nodes' processors let a body through a halt.
func (w *world) exempt(body []byte) bool { return w.plan.rewriting && exemptBody(body) }

func exemptBody(body []byte) bool { return len(body)%5 == 3 }

// checkNotStopped is for a request that is about to run.
func (w *world) checkNotStopped(a *account, e *entry) {
	if e.stop != 0 {
		w.operators.noteStops() // A connector runs within its node's turn.
	}
	switch {
	case e.stop == 0 || e.stop != w.operators.stop(a.terminal):
	case w.exempt(e.body):
		w.mark("exempt from a halt")
	default:
		w.fail("a request of %s ran, though every primary since it was sent had it halted or blocked", a.terminal)
	}
}

// mayStop reports whether a halt or a block may have rejected a body.
func (w *world) mayStop(body []byte) bool {
	return w.operators != nil && w.operators.mayReject && !w.exempt(body)
}

func isStop(reason []byte) bool {
	return bytes.HasPrefix(reason, []byte(settings.HaltText)) || bytes.HasPrefix(reason, []byte(settings.BlockText))
}
