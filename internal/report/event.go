// Package report is what a process says about itself: one event type and one
// status struct. Logs, metrics, hooks and commands all derive from them.
package report

import "time"

// Kind is the sort of an event.
type Kind string

// These are the kinds of event.
const (
	KindRole       Kind = "role"        // This node's role changed.
	KindSwap       Kind = "swap"        // Another node became primary.
	KindMemberUp   Kind = "member_up"   // A member is heard.
	KindMemberDown Kind = "member_down" // A member missed its heartbeats.
	KindFollowing  Kind = "following"   // This node follows another arbiter, or none.
	KindOffer      Kind = "offer"       // This arbiter offers a node the primary's role.
	KindUpstreamUp Kind = "upstream_up"
	// KindUpstreamDown is reported when the upstream stops answering probes.
	KindUpstreamDown Kind = "upstream_down"
	// KindDuplicate is reported when two processes use one member's name.
	KindDuplicate Kind = "duplicate_name"
	// KindSetting is reported when a setting changes here. Member took the write.
	KindSetting Kind = "setting"
	// KindStoreFailed is reported when this member can no longer store settings.
	KindStoreFailed Kind = "store_failed"
	// KindLostState is reported when lost or replaced state needs an operator's word.
	KindLostState Kind = "lost_state"
	// KindDeadLetter is reported when a quorum's primary has kept dead letters.
	KindDeadLetter Kind = "dead_letter"
)

// Role is what a member does at present.
type Role string

// These are the roles.
const (
	Primary  Role = "primary"
	Backup   Role = "backup"
	Starting Role = "starting" // It listens before it claims anything.
	Arbiter  Role = "arbiter"
	Unknown  Role = "unknown" // It does not answer.
)

// An Event is something that happened to a member.
type Event struct {
	Time   time.Time
	Kind   Kind
	Member string // It concerns this member.
	Role   Role
	Epoch  uint64
	Reason string
	Change *Change // Only KindSetting has one.
}
