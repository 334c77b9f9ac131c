package report

import "time"

// Health sums a cluster up.
type Health string

// These are the healths.
const (
	OK       Health = "ok"       // It serves, and would survive the loss of the primary.
	Degraded Health = "degraded" // It serves, but something needs attention.
	Down     Health = "down"     // There is no primary, or requests cannot get through it.
)

// Cluster is the status of a whole cluster.
type Cluster struct {
	ID       uint32        `json:"cluster"`
	Health   Health        `json:"health"`
	Problems []string      `json:"problems"` // They say why it is not ok.
	Failover Failover      `json:"failover"`
	Primary  *string       `json:"primary"`
	Epoch    uint64        `json:"epoch"`
	Nodes    []Member      `json:"nodes"`
	Arbiters []Member      `json:"arbiters"`
	Members  []RosterEntry `json:"members,omitempty"` // Only a quorum has them.
	Quorum   *Quorum       `json:"quorum,omitempty"`  // It is from the node that is furthest along the log.
	Upstream Upstream      `json:"upstream"`
	Settings Settings      `json:"settings"` // They are the primary's, if there is one.
	History  []Swap        `json:"history"`  // The oldest comes first.

	Terminals []Fleet    `json:"terminals"`
	Rotations []Rotation `json:"rotations"`

	Differences []Difference `json:"differences"`
}

// Failover says what would happen if the primary were lost now.
type Failover struct {
	Survived bool   `json:"survived"`
	Text     string `json:"text"`
}

// A Difference is a key on which the members' files disagree.
type Difference struct {
	Key    string            `json:"key"`
	Values map[string]string `json:"values"`         // They are listed by member.
	Harm   string            `json:"harm,omitempty"` // It is empty if there is none.
}

// A Handicap is what keeps a running node from doing a primary's work. It reads as
// the rest of a sentence that begins with the node's name.
type Handicap string

// These are the handicaps.
const (
	DeafToRequests Handicap = "hears nothing on the request group"
	DeafToConfirms Handicap = "hears nothing on the confirm group"
	DeafToFacts    Handicap = "hears nothing on the confirm group, so it does not learn which calls the other node's connector has made"
	MissesRequests Handicap = "is not reached by the terminals that reach another node"
	Lags           Handicap = "does not keep up with the log"
	DiskHangs      Handicap = "waits for its disk"
	Astray         Handicap = "would send requests elsewhere than the last primary, so it takes over only by switchover, SIGTERM or promote"
)

// Member is the status of one node or arbiter.
type Member struct {
	Name    string  `json:"name"`
	Role    Role    `json:"role"`
	Up      bool    `json:"up"`
	Address string  `json:"address,omitempty"`
	Version string  `json:"version,omitempty"`
	Epoch   uint64  `json:"epoch"` // It has seen none higher.
	Weight  int     `json:"weight,omitempty"`
	Uptime  float64 `json:"uptime_seconds,omitempty"`
	Keys    Keys    `json:"keys,omitzero"`
	// HookError is why the last role-change hook failed, if it did.
	HookError string `json:"hook_error,omitempty"`

	// Node is nil for an arbiter.
	*Node

	Settings *Settings         `json:"settings,omitempty"`
	Hears    []string          `json:"hears,omitempty"` // It hears these other members.
	File     map[string]string `json:"file,omitempty"`  // It has the keys that the members compare.
	Counters map[string]uint64 `json:"counters,omitempty"`
	History  []Swap            `json:"history,omitempty"`
}

// Node is the part of a member's status that only nodes have.
type Node struct {
	Pending     int     `json:"pending"`
	Sent        int     `json:"sent"`
	Confirmed   int     `json:"confirmed"`
	Following   *string `json:"following"` // It names its arbiter.
	Drained     bool    `json:"drained"`
	Upstream    bool    `json:"upstream"` // The upstream answers it, and reports no fault.
	Streams     int     `json:"streams"`
	QueuedBytes int     `json:"queued_bytes"`

	// UpstreamFault is what the upstream or the connector says is wrong behind it.
	UpstreamFault string     `json:"upstream_fault,omitempty"`
	Handicaps     []Handicap `json:"handicaps,omitempty"`
	// DeafTerminals are some of those that it hears, and that do not hear it.
	DeafTerminals []string `json:"deaf_terminals,omitempty"`
	// NarrowPaths are some of those that pass only small packets, which is worked around.
	NarrowPaths []NarrowPath `json:"narrow_paths,omitempty"`
	// Stalled is how long requests have waited for the upstream without any being answered.
	Stalled float64 `json:"stalled_seconds,omitempty"`

	// AtShare names terminals that hold all that they may of a limit, here or at the upstream.
	AtShare []AtShare `json:"at_share,omitempty"`

	// LostState names each lost or replaced state that waits for an operator to accept it.
	LostState []string `json:"lost_state,omitempty"`

	FIX     *FIX     `json:"fix,omitempty"`     // It is nil unless the upstream is a FIX venue.
	Journal *Journal `json:"journal,omitempty"` // It is nil until the upstream has named its journal.
	Quorum  *Quorum  `json:"quorum,omitempty"`  // It is nil in a pair.

	QueueLimit int        `json:"queue_limit"`
	Standby    bool       `json:"standby"` // It is a backup that would take over.
	Latency    *Latency   `json:"latency,omitempty"`
	Traffic    []Terminal `json:"traffic,omitempty"`
	// Fleets are what it hears of the terminals' keys. A cluster's status has these once, for all nodes.
	Fleets          []Fleet          `json:"fleets,omitempty"`
	IdempotencyKeys *IdempotencyKeys `json:"idempotency_keys,omitempty"` // It is nil until the upstream has been heard.
	UpstreamProcess Process          `json:"upstream_process,omitzero"`
}

// AtShare says that a terminal holds all that it may of a limit.
type AtShare struct {
	Terminal string `json:"terminal"`
	Limit    string `json:"limit"`
}

// Upstream is the upstream as the nodes see it.
type Upstream struct {
	Address string   `json:"address"`
	Service bool     `json:"service,omitempty"` // The nodes run the requests themselves.
	Up      bool     `json:"up"`
	Journal *Journal `json:"journal,omitempty"`
	Process
}

// A Swap records that a node became primary.
type Swap struct {
	Time    time.Time `json:"time"`
	Epoch   uint64    `json:"epoch"`
	Primary string    `json:"primary"`
	Reason  string    `json:"reason"`
}
