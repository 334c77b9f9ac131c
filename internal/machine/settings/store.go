package settings

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// DefaultLifetime is how long a write may take to be confirmed.
const DefaultLifetime = time.Second

// Config describes one run of one member.
type Config struct {
	Name     string
	Members  []string // A member that is not listed here only listens.
	Run      uint64   // It is random for each run.
	Lifetime time.Duration
}

// Output collects what a Store wants done.
type Output struct {
	Outbox  *wire.Outbox
	Batch   journal.Batch
	Results []Result
	Changes []Version // These versions have become live here.
}

// A Store is one member's copy of the settings.
type Store struct {
	cfg     Config
	members []*member
	table   table
	clock   int64 // No higher clock has been heard of.

	lastWrite WriteID
	writes    []*write // These are unfinished, and the oldest is first.
	staged    []*candidate

	adopted   []adoption // These wait for the disk, and the oldest is first.
	durable   journal.Number
	journaled int // It counts the entries since the last checkpoint.

	lastDigest, nextDigest mono.Time
	lastPull               uint64
}

type member struct {
	name     string
	answered WriteID // It has told its clock since this write began.
	digest   digest
	heard    bool // The member has sent a digest.
	pass     pass
}

// New returns an empty Store.
func New(now mono.Time, cfg Config) (*Store, error) {
	cfg.Lifetime = cmp.Or(cfg.Lifetime, DefaultLifetime)
	s := &Store{cfg: cfg, table: table{slots: map[string]*slot{}}, lastDigest: now, nextDigest: now}
	if err := s.SetMembers(cfg.Members); err != nil {
		return nil, err
	}
	return s, nil
}

// SetMembers replaces the list of members. From then on a majority is more
// than half of this list, for unfinished writes too.
func (s *Store) SetMembers(names []string) error {
	if len(names) == 0 {
		return errors.New("settings: there are no members")
	}
	members := make([]*member, len(names))
	for i, name := range names {
		if err := checkText("settings: a member's name", name, wire.MaxName); err != nil {
			return err
		}
		if slices.Contains(names[:i], name) {
			return fmt.Errorf("settings: the member %q is listed twice", name)
		}
		members[i] = &member{name: name}
	}
	s.members, s.cfg.Members = members, slices.Clone(names)
	s.digestSoon()
	return nil
}

func (s *Store) member(name string) *member {
	if i := slices.Index(s.cfg.Members, name); i >= 0 {
		return s.members[i]
	}
	return nil
}

func (s *Store) majority(agrees func(*member) bool) bool {
	n := 0
	for _, m := range s.members {
		if agrees(m) {
			n++
		}
	}
	return 2*n > len(s.members)
}

// votes is a set of members' names.
type votes []string

func (v *votes) add(name string) {
	if !slices.Contains(*v, name) {
		*v = append(*v, name)
	}
}

func (v votes) has(m *member) bool { return slices.Contains(v, m.name) }

// Receive takes a record that the named member sent, and reports false if it
// was malformed. It ignores its own records, strangers' and unknown kinds.
func (s *Store) Receive(now mono.Time, from string, k wire.Kind, body []byte, out *Output) bool {
	m := s.member(from)
	if m == nil || from == s.cfg.Name {
		return true
	}
	s.expire(now, out)
	switch k {
	case recordQuery:
		return decode(body, readQuery, func(q query) { send(out, recordAnswer, answer{q, s.clock}) })
	case recordAnswer:
		return decode(body, readAnswer, func(a answer) { s.onAnswer(now, m, a, out) })
	case recordPropose:
		return decode(body, readProposal, func(p proposal) { s.onProposal(now, p, out) })
	case recordEcho:
		return decode(body, readStamp, func(stamp Stamp) { s.onEcho(from, stamp, out) })
	case recordLive, recordRepair:
		return decode(body, readVersion, func(v Version) {
			s.adopt(v, k == recordLive, out)
			s.countLive(from, v, out)
		})
	case recordDigest:
		return decode(body, readDigest, func(d digest) { s.onDigest(now, m, d, out) })
	case recordPull:
		return decode(body, readPull, func(p pull) { s.onPull(p, out) })
	case recordPulled:
		return decode(body, readPulled, func(p pulled) { s.onPulled(now, m, p, out) })
	}
	return true
}

// Tick does what is due.
func (s *Store) Tick(now mono.Time, out *Output) {
	s.expire(now, out)
	s.resendWrites(now, out)
	s.tickRepair(now, out)
}

// Deadline is when Tick is next due. It may be in the past.
func (s *Store) Deadline() mono.Time {
	next := s.nextDigest
	for _, w := range s.writes {
		next = min(next, w.resend, w.expires)
	}
	for _, c := range s.staged {
		next = min(next, c.expires)
	}
	for _, m := range s.members {
		if m.pass.tries > 0 {
			next = min(next, m.pass.due)
		}
	}
	return next
}

// Snapshot returns the settings in force, and the same pointer until they change.
// A version is in force once a majority has echoed it, a sync before it is live.
func (s *Store) Snapshot() *Snapshot { return s.table.view.snapshot() }

// Get returns a key's live version, unless it has none or that is a delete.
func (s *Store) Get(key string) (Version, bool) {
	if slot := s.table.slots[key]; slot != nil && slot.isLive() && !slot.live.Deleted {
		return slot.live, true
	}
	return Version{}, false
}

// List returns the live, deleted and staged versions, by key and then stamp.
func (s *Store) List() []Item {
	items, _ := s.Page(0, math.MaxInt)
	Sort(items)
	return items
}

// Sort orders items by key and then stamp.
func Sort(items []Item) {
	slices.SortFunc(items, func(a, b Item) int {
		if a.Key != b.Key {
			return cmp.Compare(a.Key, b.Key)
		}
		return a.Stamp.compare(b.Stamp)
	})
}
