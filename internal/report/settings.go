package report

import "time"

// Settings sums up the settings in force at a member.
type Settings struct {
	Halted     bool     `json:"halted"`
	HaltReason string   `json:"halt_reason,omitempty"`
	Blocked    int      `json:"blocked"`           // Terminals.
	Limited    int      `json:"limited"`           // Terminals.
	App        int      `json:"app"`               // Keys.
	Changes    []Change `json:"changes,omitempty"` // The last few since it started, oldest first.
	Error      string   `json:"error,omitempty"`   // Why it cannot store them.
}

// A Change is a write to a setting, as one member saw it.
type Change struct {
	Time    time.Time `json:"time"`
	Key     string    `json:"key"`
	Value   string    `json:"value"`
	Deleted bool      `json:"deleted"`
	Via     string    `json:"via"` // The member that took the write.
}
