package report

import "net/netip"

// Standing is what a node may do in a quorum.
type Standing string

// Standings.
const (
	Voter   Standing = "voter"
	Learner Standing = "learner" // It copies the log, and votes once it has caught up.
	Invited Standing = "invited" // It was added, and has not been heard yet.
	// Recovering is a voter that crashed under ack = "memory", and has not caught up.
	Recovering Standing = "recovering"
	// Outsider is not on the roster: the quorum is not founded yet, or it is not a member.
	Outsider Standing = "outsider"
)

// A RosterEntry is one place in a quorum.
type RosterEntry struct {
	Name     string         `json:"name"`
	Address  netip.AddrPort `json:"address"`
	ID       uint64         `json:"id,string"` // It names the member's state directory.
	Standing Standing       `json:"standing"`
}

// Quorum is the part of a node's status that only a quorum has.
type Quorum struct {
	ID       uint64        `json:"id,string"`
	Standing Standing      `json:"standing"`
	Members  []RosterEntry `json:"members"`               // These are the ones that this node knows of.
	Applied  uint64        `json:"applied"`               // It has acted on the log's entries up to here.
	Removed  []uint64      `json:"removed_ids,omitempty"` // These can never be members again.
	// Incarnation tells this quorum from one that was founded, recovered or restored at another time.
	Incarnation uint64 `json:"incarnation,string,omitempty"`
	// Stray is the address of a node that still runs the quorum that this one replaced.
	Stray string `json:"stray,omitempty"`

	Backlog      int  `json:"backlog"` // So many accepted requests are not done with.
	BacklogBytes int  `json:"backlog_bytes"`
	BacklogLimit int  `json:"backlog_limit"`
	Full         bool `json:"full"`
	LogBytes     int  `json:"log_bytes"`

	DeadLetters     int `json:"dead_letters"`
	DeadLetterLimit int `json:"dead_letter_limit"`
	// Suspect is the request that keeps crashing the upstream, if the primary has found one.
	Suspect *BacklogEntry `json:"suspect,omitempty"`
	// Replica is set if the nodes run a service or a connector.
	Replica *Replica `json:"replica,omitempty"`
}

// Replica is how a node's copy of the replicated state stands.
type Replica struct {
	Applied   uint64 `json:"applied"`   // It has had the log's entries up to here.
	Restoring bool   `json:"restoring"` // It waits for a snapshot, or reads one.
	// AgreedThrough is the last entry up to which a majority is known to have had the same outcomes.
	AgreedThrough uint64   `json:"agreed_through"`
	DiffersFrom   []string `json:"differs_from,omitempty"` // These nodes have had other outcomes.
	SnapshotAt    uint64   `json:"snapshot_at"`            // Its newest snapshot follows this entry.
	SnapshotBytes int64    `json:"snapshot_bytes"`
	SnapshotError string   `json:"snapshot_error,omitempty"` // This is why the last could not be written.
}

// Replica returns how the member's copy of the replicated state stands, or nil if it has none.
func (m *Member) Replica() *Replica {
	if m.Node == nil || m.Quorum == nil {
		return nil
	}
	return m.Quorum.Replica
}
