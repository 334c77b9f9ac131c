package node

import (
	"cmp"
	"slices"

	"github.com/understudy-ha/understudy/internal/driver/daemon"
	"github.com/understudy-ha/understudy/internal/machine/idempotency"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// These bound a status, however many terminals there are.
const (
	maxFleets     = 8
	maxFleetNames = 16
	maxAtShare    = 16
)

// Status adds what a node of either kind has to say.
func (s *shell) Status(status *report.Member) {
	s.node.Core.Status(status)
	r := s.node.Relay
	status.Latency, status.Traffic, status.QueueLimit = r.Latency(), r.Traffic(mono.Now()), s.cfg.Limits.QueueBytes
	c, counters := r.Counts(), status.Counters
	counters["requests"], counters["confirmed"], counters["rejected"] = c.Requests, c.Confirmed, c.Rejected
	counters["dropped_malformed"], counters["streams_evicted"] = c.Malformed, c.Evicted
	counters["dropped_revoked"], counters["responses_by_group"] = s.node.Contacts.Refused, s.node.Contacts.ByGroup
	countRepairs(counters, "terminal_", c.Front)
	s.describeSilence(status.Node)
	addAtShare(status.Node, r.AtShare())
	status.NarrowPaths = s.node.Paths.Narrow()
	s.roles.hook.Describe(status)
	s.describeOthers(status)
}

// describeSilence adds what should be arriving, and is not.
func (s *shell) describeSilence(n *report.Node) {
	now := mono.Now()
	for _, group := range s.node.SilentGroups() {
		handicap := report.DeafToConfirms
		if group == wire.Requests {
			handicap = report.DeafToRequests
		} else if s.cfg.Upstream.URL != nil {
			handicap = report.DeafToFacts
		}
		n.Handicaps, n.Standby = append(n.Handicaps, handicap), false
	}
	n.DeafTerminals = s.node.Contacts.DeafTerminals(now)
	if n.Sent > 0 && len(n.Traffic) > 0 {
		n.Stalled = min(n.Traffic[0].Lag, s.node.Relay.SinceOutcome(now).Seconds())
	}
}

func countRepairs(counters map[string]uint64, hop string, s queues.Stats) {
	counters[hop+"resent"], counters[hop+"timeouts"], counters[hop+"gaps"] = s.Resent, s.Timeouts, s.Gaps
	counters[hop+"repeated"], counters[hop+"refused"] = s.Repeated, s.Refused
}

// describeOthers adds the releases and keys of the terminals and the upstream.
func (s *shell) describeOthers(status *report.Member) {
	type kind struct {
		version string
		keys    wire.Keyring
		issued  bool
	}
	names := map[kind][]string{}
	for _, p := range s.node.Others() {
		if k := (kind{p.Version, p.Data, p.Issued}); p.Party == wire.PartyUpstream {
			status.UpstreamProcess = report.Process{Version: p.Version, Keys: daemon.Fingerprints(p.Data)}
			status.IdempotencyKeys = describeKeys(p.Keys)
			addAtShare(status.Node, p.AtShare)
		} else {
			names[k] = append(names[k], p.Name)
		}
	}
	var fleets []report.Fleet
	for k, list := range names {
		slices.Sort(list)
		list = slices.Compact(list)
		fleets = append(fleets, report.Fleet{Version: k.version, Keys: daemon.Fingerprints(k.keys), Issued: k.issued,
			Count: len(list), Names: list[:min(len(list), maxFleetNames)]})
	}
	// Those whose keys differ from ours are the ones that must not be left out.
	alike := func(f report.Fleet) int {
		if f.Keys == status.Keys.Data || f.Issued && f.Keys.Current == status.Keys.Data.Current {
			return 1
		}
		return 0
	}
	slices.SortFunc(fleets, func(a, b report.Fleet) int {
		return cmp.Or(alike(a)-alike(b), cmp.Compare(a.Version, b.Version), slices.Compare(a.Names, b.Names))
	})
	status.Fleets = fleets[:min(len(fleets), maxFleets)]
}

func addAtShare(n *report.Node, list []wire.AtShare) {
	for _, s := range list {
		entry := report.AtShare{Terminal: s.Terminal, Limit: s.Limit.String()}
		if len(n.AtShare) < maxAtShare && !slices.Contains(n.AtShare, entry) {
			n.AtShare = append(n.AtShare, entry)
		}
	}
}

func describeKeys(u wire.KeyUsage) *report.IdempotencyKeys {
	return &report.IdempotencyKeys{Attempts: u.Attempts, Bytes: u.Bytes, Horizon: u.Horizon.Seconds(), Short: u.Horizon < idempotency.Retention}
}
