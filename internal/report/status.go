package report

import "time"

// Health sums a cluster up.
type Health string

// Healths.
const (
	OK       Health = "ok"       // It serves, and would survive the loss of the primary.
	Degraded Health = "degraded" // It serves, but a member is missing or not ready, or traffic is halted.
	Down     Health = "down"     // No primary, or the primary cannot reach the upstream.
)

// Cluster is the status of a whole cluster.
type Cluster struct {
	Health   Health        `json:"health"`
	Problems []string      `json:"problems"` // Why it is not ok.
	Primary  *string       `json:"primary"`
	Epoch    uint64        `json:"epoch"`
	Nodes    []Member      `json:"nodes"`
	Arbiters []Member      `json:"arbiters"`
	Members  []RosterEntry `json:"members,omitempty"` // Of a quorum.
	Upstream Upstream      `json:"upstream"`
	Settings Settings      `json:"settings"` // As the primary has them, if there is one.
	History  []Swap        `json:"history"`  // Oldest first.

	Terminals []Fleet    `json:"terminals"`
	Rotations []Rotation `json:"rotations"`
}

// Member is the status of one node or arbiter.
type Member struct {
	Name    string  `json:"name"`
	Role    Role    `json:"role"`
	Up      bool    `json:"up"`
	Address string  `json:"address,omitempty"`
	Version string  `json:"version,omitempty"`
	Epoch   uint64  `json:"epoch"` // The highest it has seen.
	Weight  int     `json:"weight,omitempty"`
	Uptime  float64 `json:"uptime_seconds,omitempty"`
	Keys    Keys    `json:"keys,omitzero"`
	// HookError is why the last role-change hook failed, if it did.
	HookError string `json:"hook_error,omitempty"`

	// Nil for an arbiter.
	*Node

	Settings *Settings         `json:"settings,omitempty"`
	Hears    []string          `json:"hears,omitempty"` // The other members that it hears.
	Counters map[string]uint64 `json:"counters,omitempty"`
	History  []Swap            `json:"history,omitempty"`
}

// Node is the part of a member's status that only nodes have.
type Node struct {
	Pending     int     `json:"pending"`
	Sent        int     `json:"sent"`
	Confirmed   int     `json:"confirmed"`
	Following   *string `json:"following"` // Its arbiter.
	Drained     bool    `json:"drained"`
	Upstream    bool    `json:"upstream"` // Whether the upstream answers it.
	Streams     int     `json:"streams"`
	QueuedBytes int     `json:"queued_bytes"`

	// LostState names each lost or replaced state that waits for an operator to accept it.
	LostState []string `json:"lost_state,omitempty"`

	Journal *Journal `json:"journal,omitempty"` // It is nil until the upstream has named its journal.
	Quorum  *Quorum  `json:"quorum,omitempty"`  // Nil in a pair.

	QueueLimit int        `json:"queue_limit"`
	Standby    bool       `json:"standby"` // It is a backup that would take over.
	Latency    *Latency   `json:"latency,omitempty"`
	Traffic    []Terminal `json:"traffic,omitempty"`
	// What it hears of the others' keys. A cluster's status has these once, for all nodes.
	Fleets          []Fleet          `json:"fleets,omitempty"`
	IdempotencyKeys *IdempotencyKeys `json:"idempotency_keys,omitempty"` // It is nil until the upstream has been heard.
	UpstreamProcess Process          `json:"upstream_process,omitzero"`
}

// Upstream is the upstream as the nodes see it.
type Upstream struct {
	Address string   `json:"address"`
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
