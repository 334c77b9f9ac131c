package settings

import (
	"iter"
	"maps"
)

// A Snapshot is the settings in force at one moment. It never changes, so any
// goroutine may read it. The zero value has no settings.
type Snapshot struct {
	rules [kindCount]map[string]rule // Each map is indexed by the name in the key.
}

func (s *Snapshot) text(k kind, name string) (string, bool) {
	r, ok := s.rules[k][name]
	return r.text, ok
}

// A terminal is told these reasons when a setting stops its request.
const (
	HaltText  = "traffic is halted"
	BlockText = "this terminal is blocked"
)

// Explain adds the operator's reason, if any, to one of those texts.
func Explain(text, reason string) string {
	if reason == "" {
		return text
	}
	return text + ": " + reason
}

// Halted reports whether all traffic is halted. The reason may be empty.
func (s *Snapshot) Halted() (reason string, halted bool) { return s.text(kindHalt, "") }

// Blocked reports whether a terminal is blocked. The reason may be empty.
func (s *Snapshot) Blocked(terminal string) (reason string, blocked bool) {
	return s.text(kindBlock, terminal)
}

// Rate returns a terminal's limit in requests a second, if it has one.
func (s *Snapshot) Rate(terminal string) (perSecond int, limited bool) {
	r, ok := s.rules[kindRate][terminal]
	return r.rate, ok
}

// Drained reports whether a node is kept from being primary.
func (s *Snapshot) Drained(node string) bool {
	_, drained := s.text(kindDrain, node)
	return drained
}

// App returns the value of the key "app." + name.
func (s *Snapshot) App(name string) (value string, ok bool) { return s.text(kindApp, name) }

// Apps returns every "app." key, without that prefix, and its value.
func (s *Snapshot) Apps() map[string]string {
	apps := make(map[string]string, len(s.rules[kindApp]))
	for name, r := range s.rules[kindApp] {
		apps[name] = r.text
	}
	return apps
}

// Journals returns the ids of the upstream's journals that the members remember, in any order.
func (s *Snapshot) Journals() iter.Seq[string] { return maps.Keys(s.rules[kindJournal]) }

// Counts returns how many terminals are blocked and limited, and how many app
// keys there are.
func (s *Snapshot) Counts() (blocked, limited, app int) {
	return len(s.rules[kindBlock]), len(s.rules[kindRate]), len(s.rules[kindApp])
}

// A view builds snapshots. A change copies only the rules of its own kind, and
// only if a snapshot shares them, so a burst of changes costs one copy.
type view struct {
	draft     Snapshot
	private   [kindCount]bool
	published *Snapshot // It is nil if the draft has changed since.
}

func (w *view) apply(v Version) {
	k, name := splitKey(v.Key)
	if !w.private[k] {
		w.draft.rules[k], w.private[k] = maps.Clone(w.draft.rules[k]), true
	}
	if w.draft.rules[k] == nil {
		w.draft.rules[k] = map[string]rule{}
	}
	// A value that only a later release understands has no effect here.
	if r, applies, _ := parseValue(k, v.Value); applies && !v.Deleted {
		w.draft.rules[k][name] = r
	} else {
		delete(w.draft.rules[k], name)
	}
	w.published = nil
}

func (w *view) snapshot() *Snapshot {
	if w.published == nil {
		w.published, w.private = &Snapshot{w.draft.rules}, [kindCount]bool{}
	}
	return w.published
}
