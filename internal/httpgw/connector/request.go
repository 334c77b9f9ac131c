package connector

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/understudy-ha/understudy/internal/httpgw/envelope"
	"github.com/understudy-ha/understudy/internal/textfile"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A request is what goes to the server, the same in every attempt.
type request struct {
	method    string
	url       *url.URL
	header    http.Header
	content   []byte
	enveloped bool  // It came in an envelope, so its reply goes in one.
	harmless  bool  // Sending it twice has the effect of sending it once.
	deadline  int64 // It is in Unix nanoseconds, or zero for none.
}

// idempotent are the methods that RFC 9110 lets a client repeat.
var idempotent = []string{http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodPut, http.MethodDelete}

// prepare turns q into a request to the server. Its errors are rejections, so they
// depend on nothing but q, the key and the cluster's file.
func (c *HTTP) prepare(scope, key string, q *wire.Request) (*request, error) {
	if !textfile.Printable(key) || strings.TrimSpace(key) != key {
		return nil, errors.New("the key is not printable ASCII, or has a space at an end")
	}
	// A Processor that looks only at envelopes would take such a request for a plain one.
	if len(q.Head) > 0 {
		return nil, errors.New("the HTTP connector takes no Head beside the body: send both as one envelope")
	}
	r := &request{method: http.MethodPost, url: c.base, header: http.Header{}, content: q.Body,
		enveloped: envelope.Is(q.Body), harmless: c.cfg.Deduplicates, deadline: q.Deadline}
	switch {
	case r.enveloped:
		if err := c.open(r, key); err != nil {
			return nil, err
		}
	case json.Valid(q.Body):
		r.header.Set("Content-Type", "application/json")
	default:
		r.header.Set("Content-Type", "application/octet-stream")
	}
	r.header["Idempotency-Key"] = []string{serverKey(scope, key)}
	if value := c.credentials.Current().Authorization; value != nil {
		r.header["Authorization"] = value
	}
	if r.header["User-Agent"] == nil {
		r.header["User-Agent"] = userAgent
	}
	return r, nil
}

// open fills r from the envelope that is its content.
func (c *HTTP) open(r *request, key string) error {
	line, content, err := envelope.Open(r.content, r.header)
	if err != nil {
		return err
	}
	method, target, _ := strings.Cut(line, " ")
	// TRACE would echo the connector's credentials.
	if !httpguts.ValidHeaderFieldName(method) || strings.EqualFold(method, http.MethodConnect) || strings.EqualFold(method, http.MethodTrace) {
		return errors.New("the method is not one that the connector sends")
	}
	r.url, err = resolve(c.base, target)
	if err != nil {
		return err
	}
	overridden, err := c.filterRequest(r.header, key)
	r.method, r.content = method, content
	r.harmless = r.harmless || slices.Contains(idempotent, method) && !overridden
	return err
}

// late reports whether an attempt at the given time would start past the deadline.
func (r *request) late(at time.Time) bool {
	return r.deadline != 0 && at.After(time.Unix(0, r.deadline))
}

// ackGrace is the least time that a server's host has to acknowledge a request. Linux
// delays an acknowledgement by about 40 ms, and waits 200 ms to send anything again.
const ackGrace = 100 * time.Millisecond

// due returns when an attempt that starts now is given up, unless the server has all of it.
func (r *request) due(cutoff time.Time) time.Time {
	if !r.late(cutoff) {
		return cutoff
	}
	now := time.Now()
	wait := max(time.Unix(0, r.deadline).Sub(now), ackGrace)
	return now.Add(min(wait, cutoff.Sub(now)))
}

// outgoing returns the request as net/http takes it, for one attempt.
func (r *request) outgoing() *http.Request {
	out := &http.Request{Method: r.method, URL: r.url, Header: r.header, Body: http.NoBody, ContentLength: int64(len(r.content))}
	if len(r.content) > 0 {
		// net/http may go on reading after the response, when the body has been reused.
		out.Body = io.NopCloser(bytes.NewReader(bytes.Clone(r.content)))
	}
	return out
}

// resolve puts a target below the base URL, whose scheme, host and query stay.
func resolve(base *url.URL, target string) (*url.URL, error) {
	if target == "/" {
		return base, nil
	}
	given, err := url.ParseRequestURI(target)
	if err != nil || target[0] != '/' || strings.ContainsAny(target, " #") {
		return nil, errors.New("the target is not a path, with or without a query")
	}
	if climbs(given.Path, 2) {
		return nil, errors.New("the path could lead outside upstream.url")
	}
	envelope.KeepEscapes(given)
	u := *base
	if given.Path != "/" {
		u.Path = strings.TrimSuffix(base.Path, "/") + given.Path
		u.RawPath = strings.TrimSuffix(base.EscapedPath(), "/") + given.EscapedPath()
	}
	if u.RawQuery != "" && given.RawQuery != "" {
		u.RawQuery += "&"
	}
	u.RawQuery += given.RawQuery
	return &u, nil
}

// climbs reports whether any server might read ".." in a decoded path. Some take
// a backslash for a slash, drop what follows a semicolon or a control character,
// trim spaces, or decode more than once.
func climbs(path string, decodings int) bool {
	for segment := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' || r == '\\' }) {
		if end := strings.IndexFunc(segment, func(r rune) bool { return r < ' ' || strings.ContainsRune(";?#", r) }); end >= 0 &&
			strings.TrimSpace(segment[:end]) == ".." || strings.TrimSpace(segment) == ".." {
			return true
		}
		if again, err := url.PathUnescape(segment); err == nil && again != segment && (decodings == 0 || climbs(again, decodings-1)) {
			return true
		}
	}
	return false
}
