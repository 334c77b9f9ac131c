package report

import "time"

// FIX is the session with a venue, as one node sees it.
type FIX struct {
	State      string `json:"state"`
	Open       bool   `json:"open"`
	Venue      string `json:"venue"`
	Failure    string `json:"failure,omitempty"` // It is how the last attempt to log on ended.
	Closed     string `json:"closed,omitempty"`  // It is set while the schedule or an operator keeps the session closed.
	Stopped    bool   `json:"stopped,omitempty"` // The node will not log on until an operator acts. Failure says why.
	Period     string `json:"period"`
	Generation int    `json:"generation"`
	NextOut    uint64 `json:"next_out"` // It is zero unless this node has a connection.
	LastIn     uint64 `json:"last_in"`

	// These describe the feeds and the audit trail.
	KeptBytes int       `json:"kept_bytes"`
	KeptSince time.Time `json:"kept_since,omitzero"`
}

// An AuditDirection says which way a message went.
type AuditDirection string

// These are the directions.
const (
	AuditOut     AuditDirection = "out"
	AuditIn      AuditDirection = "in"
	AuditRefused AuditDirection = "refused" // It is a request that the node did not send.
)

// An AuditRecord is one message of a FIX session.
type AuditRecord struct {
	Time      time.Time      `json:"time"`
	Direction AuditDirection `json:"direction"`
	Period    string         `json:"period"`
	Number    uint64         `json:"number,omitempty"`
	Terminal  string         `json:"terminal,omitempty"`
	Reason    string         `json:"reason,omitempty"`
	Message   []byte         `json:"message"`
}

// An AuditCursor is a place in the audit trail. The zero value is its start.
type AuditCursor struct {
	Until   int64      `json:"u"` // The trail ends here, so that reading it ends in a busy session too.
	Notes   AuditPlace `json:"n"`
	Orders  AuditPlace `json:"o"`
	Inbound AuditPlace `json:"i"`
}

// An AuditPlace is a place in one of the series that make up the audit trail.
type AuditPlace struct {
	Period uint64 `json:"p"`
	Key    uint64 `json:"k"`
}
