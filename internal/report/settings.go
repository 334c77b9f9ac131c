package report

import "time"

// Settings sums up the settings in force at a member.
type Settings struct {
	Halted     bool     `json:"halted"`
	HaltReason string   `json:"halt_reason,omitempty"`
	Blocked    int      `json:"blocked"`           // It counts terminals.
	Limited    int      `json:"limited"`           // It counts terminals.
	App        int      `json:"app"`               // It counts keys.
	Changes    []Change `json:"changes,omitempty"` // These are the last few since it started, oldest first.
	Error      string   `json:"error,omitempty"`   // It says why they cannot be stored.
}

// A Change is a write to a setting, as one member saw it.
type Change struct {
	Time    time.Time `json:"time"`
	Key     string    `json:"key"`
	Value   string    `json:"value"`
	Deleted bool      `json:"deleted"`
	Via     string    `json:"via"` // This member took the write.
}
