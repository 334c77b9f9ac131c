// Package admin asks a cluster's members questions and gives them commands, over
// the control group. Requests and replies are JSON inside Command and CommandReply records.
package admin

import (
	"bytes"
	"encoding/json"

	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/report"
)

// Op names a question or command.
type Op string

// These are the ops.
const (
	OpStatus     Op = "status"
	OpSwitchover Op = "switchover"
	OpPromote    Op = "promote"
	OpAccept     Op = "accept"
	OpTrace      Op = "trace"
	OpSet        Op = "set"
	OpDelete     Op = "delete"
	OpGet        Op = "get"
	OpList       Op = "list"

	OpAudit Op = "audit"

	OpAddMember    Op = "add_member"
	OpRemoveMember Op = "remove_member"
	OpRecover      Op = "recover"
)

// A Request is what an operator sends to a member.
type Request struct {
	Op   Op            `json:"op"`
	From settings.Mark `json:"from,omitempty"`

	Query *report.Query `json:"query,omitempty"` // OpTrace takes it.

	Audit *report.AuditCursor `json:"audit,omitempty"` // OpAudit goes on from here.

	Backlog BacklogArgs `json:"backlog,omitzero"`

	Tap *TapArgs `json:"tap,omitempty"`

	Job uint64 `json:"job,omitempty"` // It tells a repeat of an op on names from a new one.

	// A change of members takes these.
	Node    string `json:"node,omitempty"`
	Address string `json:"address,omitempty"`

	// A setting follows the JSON on lines of its own: escaped, it might not fit.
	Setting, Value string `json:"-"`
}

func (r *Request) encode() ([]byte, error) {
	b, err := json.Marshal(r)
	if r.Setting != "" {
		b = append(b, "\n"+r.Setting+"\n"+r.Value...)
	}
	return b, err
}

// Decode reads the body of an ask.
func (r *Request) Decode(body []byte) error {
	head, rest, _ := bytes.Cut(body, []byte("\n"))
	setting, value, _ := bytes.Cut(rest, []byte("\n"))
	r.Setting, r.Value = string(setting), string(value)
	return json.Unmarshal(head, r)
}

// A Reply is a member's answer.
type Reply struct {
	Error     string            `json:"error,omitempty"` // It says why the member refused.
	Status    *report.Member    `json:"status,omitempty"`
	Sightings []report.Sighting `json:"sightings,omitempty"`
	Backlog   BacklogReply      `json:"backlog,omitzero"`
	Audit     *AuditPage        `json:"audit,omitempty"`
	Tap       TapPage           `json:"tap,omitzero"`
	Items     []settings.Item   `json:"items,omitempty"`
	Next      settings.Mark     `json:"next,omitempty"`  // It is zero after the last page.
	Unfit     bool              `json:"unfit,omitempty"` // A write through this member would fail.
}
