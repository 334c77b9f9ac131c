package http1

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// keptBytes bounds each buffer that an idle connection keeps.
const keptBytes = 16 << 10

// An exchange is a simple request, and the http.ResponseWriter for it. A connection uses
// one for all its requests.
type exchange struct {
	message message
	request http.Request

	status       int
	header       http.Header
	content, out []byte

	date   string
	dateOf int64 // The date is that of this Unix second.
}

// begin returns the size of the simple request with which b starts, or else zero.
func (x *exchange) begin(b []byte) (size int) {
	m := &x.message
	size = m.parse(b)
	if size == 0 {
		return 0
	}
	method, rest, _ := strings.Cut(m.line, " ")
	target, version, _ := strings.Cut(rest, " ")
	hosts := m.header["Host"]
	if !simpleMethod(method) || !strings.HasPrefix(target, "/") || version != "HTTP/1.1" || len(hosts) != 1 || !httpguts.ValidHostHeader(hosts[0]) {
		return 0
	}
	parsed, err := url.ParseRequestURI(target)
	if err != nil {
		return 0
	}
	delete(m.header, "Host")
	x.request = http.Request{Method: method, URL: parsed, RequestURI: target, Proto: version, ProtoMajor: 1, ProtoMinor: 1,
		Host: hosts[0], Header: m.header, ContentLength: int64(m.content.Len()), Body: &m.content}
	x.status, x.content = 0, x.content[:0]
	clear(x.header)
	return size
}

func simpleMethod(method string) bool {
	switch method {
	case http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete:
		return true
	}
	return false
}

func (x *exchange) Header() http.Header    { return x.header }
func (x *exchange) WriteHeader(status int) { x.status = cmp.Or(x.status, status) }

func (x *exchange) Write(b []byte) (int, error) {
	x.WriteHeader(http.StatusOK)
	if !allowsContent(x.status) {
		return 0, http.ErrBodyNotAllowed
	}
	x.content = append(x.content, b...)
	return len(b), nil
}

// response returns what the handler has written, as it goes to the caller.
func (x *exchange) response(now time.Time) []byte {
	x.WriteHeader(http.StatusOK)
	b := strconv.AppendInt(append(x.out[:0], "HTTP/1.1 "...), int64(x.status), 10)
	b = append(append(append(b, ' '), http.StatusText(x.status)...), "\r\n"...)
	if x.status == http.StatusNotModified {
		delete(x.header, "Content-Type")
	}
	b = appendFields(b, x.header, "Content-Length")
	if x.header["Date"] == nil {
		b = appendField(b, "Date", x.dateAt(now))
	}
	if allowsContent(x.status) {
		b = appendLength(b, len(x.content))
	}
	b = append(append(b, "\r\n"...), x.content...)
	x.out = b
	if cap(b) > keptBytes {
		x.out, x.content = nil, nil
	}
	return b
}

func (x *exchange) dateAt(now time.Time) string {
	if now.Unix() != x.dateOf {
		x.date, x.dateOf = now.UTC().Format(http.TimeFormat), now.Unix()
	}
	return x.date
}
