package http1

import (
	"net/http"
	"strconv"
	"strings"
)

// AppendRequest appends what [http.Request.Write] would write. The header must have valid
// names and a User-Agent, and must leave the host and the framing to this function.
func AppendRequest(b []byte, method, target, host string, h http.Header, content []byte) []byte {
	b = append(append(append(append(b, method...), ' '), target...), " HTTP/1.1\r\n"...)
	b = appendField(b, "Host", host)
	if agent := h["User-Agent"][0]; agent != "" {
		b = appendField(b, "User-Agent", agent)
	}
	if len(content) > 0 || method == http.MethodPost || method == http.MethodPut || method == http.MethodPatch {
		b = appendLength(b, len(content))
	}
	return append(append(appendFields(b, h, "User-Agent"), "\r\n"...), content...)
}

// A ResponseParser parses one connection's simple responses.
type ResponseParser struct {
	message  message
	response http.Response
}

// Parse returns the simple response with which b starts, and its size, or else nil. The
// response is valid until b changes or Parse is called again. It has no text for its status.
func (p *ResponseParser) Parse(b []byte, method string) (_ *http.Response, size int) {
	m := &p.message
	size = m.parse(b)
	if size == 0 || m.length < 0 || method == http.MethodHead {
		return nil, 0
	}
	rest, ok := strings.CutPrefix(m.line, "HTTP/1.1 ")
	code, _, _ := strings.Cut(rest, " ")
	status, err := strconv.Atoi(code)
	if !ok || err != nil || len(code) != 3 || !allowsContent(status) {
		return nil, 0
	}
	p.response = http.Response{StatusCode: status, Header: m.header, ContentLength: int64(m.length), Body: &m.content}
	return &p.response, size
}
