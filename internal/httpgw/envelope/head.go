package envelope

import (
	"bytes"
	"net/http"
	"strings"

	"github.com/understudy-ha/understudy/internal/wire"
)

// A Head is a request's envelope without its content. An empty one stands for a
// request that did not come over HTTP, and its methods return nothing.
type Head []byte

// HeadOf returns the head with which a body starts, or nil if it is no envelope.
func HeadOf(body []byte) Head {
	if !bytes.HasPrefix(body, []byte(mark)) {
		return nil
	}
	end := bytes.Index(body[:min(len(body), wire.MaxHead)], []byte("\n\n"))
	if end < 0 {
		return nil
	}
	return body[: end+2 : end+2]
}

// Method returns the request's method, such as "POST".
func (h Head) Method() string {
	method, _, _ := strings.Cut(h.line(), " ")
	return method
}

// Target returns the path and the query as they were sent, such as "/refunds?charge=7".
func (h Head) Target() string {
	_, target, _ := strings.Cut(h.line(), " ")
	return target
}

// Header returns a copy of the headers.
func (h Head) Header() http.Header {
	header := http.Header{}
	if _, _, err := Open(h, header); err != nil {
		return nil
	}
	return header
}

func (h Head) line() string {
	rest, ok := bytes.CutPrefix(h, []byte(mark))
	if !ok {
		return ""
	}
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	return string(line)
}
