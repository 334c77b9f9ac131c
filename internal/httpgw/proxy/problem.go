package proxy

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/understudy-ha/understudy/terminal"
)

// outcomeHeader is on every response. The server's own is never passed on, so it
// alone tells the server's answers from the gateway's.
const outcomeHeader = "Understudy-Outcome"

type outcome string

const (
	outcomeNotSent  outcome = "not-sent"
	outcomeRejected outcome = "rejected"
	outcomeUnknown  outcome = "unknown"
)

// Every response shares these header values.
var (
	replied = []string{"replied"}
	noSniff = []string{"nosniff"}
	octets  = []string{"application/octet-stream"}
)

// A problem is an answer of the gateway's own, in the form of RFC 9457.
type problem struct {
	Outcome outcome `json:"outcome"`
	Status  int     `json:"status"`
	Detail  string  `json:"detail"`
	Cause   string  `json:"cause,omitempty"` // A rejection has one.
}

func notSent(status int, detail string) *problem {
	return &problem{Outcome: outcomeNotSent, Status: status, Detail: detail}
}

func failure(err error) *problem {
	switch {
	case errors.Is(err, terminal.ErrNotSent):
		return notSent(http.StatusServiceUnavailable, err.Error())
	case errors.Is(err, terminal.ErrRejected):
		p := &problem{Outcome: outcomeRejected, Status: http.StatusUnprocessableEntity, Detail: err.Error()}
		if rejection, ok := errors.AsType[*terminal.RejectedError](err); ok {
			p.Cause = rejection.Cause.String()
		}
		return p
	}
	return &problem{Outcome: outcomeUnknown, Status: http.StatusGatewayTimeout, Detail: err.Error()}
}

func (p *problem) write(w http.ResponseWriter) {
	header := w.Header()
	clear(header)
	header["X-Content-Type-Options"] = noSniff
	header.Set(outcomeHeader, string(p.Outcome))
	header.Set("Content-Type", "application/problem+json")
	header.Set("Cache-Control", "no-store")
	switch p.Status {
	case http.StatusUnauthorized:
		header.Set("WWW-Authenticate", `Bearer realm="understudy"`)
	case http.StatusServiceUnavailable:
		header.Set("Retry-After", "1")
	}
	if p.Outcome == outcomeNotSent {
		header.Set("Connection", "close") // Otherwise the refusal would wait for the rest of the content.
	}
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) // A caller that has gone will ask again.
}
