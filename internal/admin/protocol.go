// Package admin asks a cluster's members questions and gives them commands, over
// the control group. Requests and replies are JSON inside Ask and Answer records.
package admin

import "github.com/understudy-ha/understudy/internal/report"

// Op names a question or command.
type Op string

// Ops.
const (
	OpStatus     Op = "status"
	OpSwitchover Op = "switchover"
	OpPromote    Op = "promote"
	OpDrain      Op = "drain"
	OpUndrain    Op = "undrain"
)

// A Request is what an operator sends to a member.
type Request struct {
	Op Op `json:"op"`
}

// A Reply is a member's answer.
type Reply struct {
	Error  string         `json:"error,omitempty"` // Why it refused.
	Status *report.Member `json:"status,omitempty"`
}
