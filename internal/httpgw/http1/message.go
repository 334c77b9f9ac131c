// Package http1 is a short cut past net/http for simple HTTP/1.1 messages: those that have
// arrived whole, give their length, and ask nothing of the connection. Most calls are
// such, and net/http spends more on each than the rest of the gateway does. This package
// judges no other message: it leaves them to net/http, untouched.
package http1

import (
	"bytes"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A message is a simple request or response. Each parse uses its memory again.
type message struct {
	line    string
	header  http.Header
	values  []string // The header's lists point into it.
	length  int      // It is -1 if no header gives it.
	content content
}

// content reads a message's content out of the buffer that it was parsed from.
type content struct{ bytes.Reader }

func (*content) Close() error { return nil }

// parse returns the size of the simple message with which b starts, or else zero.
func (m *message) parse(b []byte) (size int) {
	end := bytes.Index(b, []byte("\r\n\r\n"))
	if end < 0 {
		return 0
	}
	var fields string
	m.line, fields, _ = strings.Cut(string(b[:end+2]), "\r\n")
	if !httpguts.ValidHeaderFieldValue(m.line) || !m.parseFields(fields) {
		return 0
	}
	rest := b[end+4:]
	if m.length > len(rest) {
		return 0
	}
	m.content.Reset(rest[:max(m.length, 0)])
	return end + 4 + m.content.Len()
}

func (m *message) parseFields(fields string) bool {
	if m.header == nil {
		m.header = http.Header{}
	}
	clear(m.header)
	m.values, m.length = m.values[:0], -1
	for fields != "" {
		var field string
		field, fields, _ = strings.Cut(fields, "\r\n")
		name, value, ok := strings.Cut(field, ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return false
		}
		if !m.add(http.CanonicalHeaderKey(name), trim(value)) {
			return false
		}
	}
	return true
}

// trim removes the space around a valid value, which has no other byte below a space than a tab.
func trim(value string) string {
	for value != "" && value[0] <= ' ' {
		value = value[1:]
	}
	for value != "" && value[len(value)-1] <= ' ' {
		value = value[:len(value)-1]
	}
	return value
}

// add reports whether the message is still simple.
func (m *message) add(name, value string) bool {
	switch name {
	case "Transfer-Encoding", "Trailer", "Expect", "Upgrade", "Pragma": // net/http acts on each.
		return false
	case "Connection":
		if !strings.EqualFold(value, "keep-alive") {
			return false
		}
	case "Content-Length":
		length, err := strconv.ParseUint(value, 10, 31)
		if err != nil || m.length >= 0 {
			return false
		}
		m.length = int(length)
	}
	if earlier, repeated := m.header[name]; repeated {
		m.header[name] = append(earlier, value)
		return true
	}
	n := len(m.values)
	m.values = append(m.values, value)
	m.header[name] = m.values[n : n+1 : n+1]
	return true
}

var lineBreaks = strings.NewReplacer("\r", " ", "\n", " ")

func appendField(b []byte, name, value string) []byte {
	if strings.IndexByte(value, '\r') >= 0 || strings.IndexByte(value, '\n') >= 0 {
		value = lineBreaks.Replace(value)
	}
	return append(append(append(append(b, name...), ": "...), value...), "\r\n"...)
}

func appendLength(b []byte, length int) []byte {
	return append(strconv.AppendInt(append(b, "Content-Length: "...), int64(length), 10), "\r\n"...)
}

// appendFields appends a header, but for one name. The names must be valid.
func appendFields(b []byte, h http.Header, except string) []byte {
	names := make([]string, 0, 32) // So many stay on the stack.
	for name := range h {
		if name != except {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		for _, value := range h[name] {
			b = appendField(b, name, value)
		}
	}
	return b
}

func allowsContent(status int) bool {
	return status >= http.StatusOK && status != http.StatusNoContent && status != http.StatusNotModified
}
