// Package envelope puts an HTTP request or response into a body. docs/http.md
// specifies the format: a marked first line, header lines, an empty line and the
// content, each line ending in LF.
package envelope

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/understudy-ha/understudy/internal/wire"
)

// No text starts with a NUL, so no line or document is taken for an envelope.
const (
	family = "\x00http"
	mark   = family + "1 "
)

// Buffer returns room for most heads and for content of the given length, which is -1
// if not known. A length is only a claim, so more room comes only with the content.
func Buffer(length int64) []byte { return make([]byte, 0, 256+min(max(length, 0), 16<<10)) }

// ErrTooLarge means that a message does not fit a body.
var ErrTooLarge = errors.New("it exceeds the limit of 1 MiB, of which the headers may take 64 KiB")

// Is reports whether a body is meant as an envelope, of any version.
func Is(body []byte) bool { return bytes.HasPrefix(body, []byte(family)) }

// AppendHead appends all but the content. The first line is "METHOD TARGET" or a
// status. Neither it nor a header may hold a newline, which net/http sees to.
func AppendHead(b []byte, line string, h http.Header) []byte {
	return AppendHeadWithout(b, line, h, func(string) bool { return false })
}

// AppendHeadWithout is AppendHead for only some of the headers.
func AppendHeadWithout(b []byte, line string, h http.Header, leaveOut func(name string) bool) []byte {
	b = append(append(append(b, mark...), line...), '\n')
	names := make([]string, 0, 32) // So many stay on the stack.
	for name := range h {
		if !leaveOut(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		for _, v := range h[name] {
			b = append(append(append(append(b, name...), ": "...), v...), '\n')
		}
	}
	return append(b, '\n')
}

// AppendContent appends what r holds to a head. The length is -1 if not known.
func AppendContent(head []byte, r io.Reader, length int64) ([]byte, error) {
	room := int64(wire.MaxBody - len(head))
	if len(head) > wire.MaxHead || length > room {
		return nil, ErrTooLarge
	}
	for b := head; ; {
		if len(b) == cap(b) {
			b = slices.Grow(b, max(len(b), bytes.MinRead))
		}
		n, err := r.Read(b[len(b):cap(b)])
		b = b[:len(b)+n]
		switch {
		case len(b) > wire.MaxBody:
			return nil, ErrTooLarge
		case errors.Is(err, io.EOF):
			return b, nil
		case err != nil:
			return nil, err
		}
	}
}

// Open returns an envelope's first line and its content, which points into body.
// It adds the headers to h. Its errors quote nothing.
func Open(body []byte, h http.Header) (line string, content []byte, err error) {
	return open(body, h, false)
}

// OpenReply is Open, but leaves out any line that is not a header. The request has
// run, so its status and content matter more than such a line.
func OpenReply(body []byte, h http.Header) (line string, content []byte, err error) {
	return open(body, h, true)
}

func open(body []byte, h http.Header, lenient bool) (line string, content []byte, err error) {
	if !bytes.HasPrefix(body, []byte(mark)) {
		return "", nil, errors.New("it is not an envelope of version 1")
	}
	head := HeadOf(body)
	if head == nil {
		return "", nil, errors.New("the envelope has no empty line within 64 KiB; its lines end in LF alone")
	}
	line, fields, _ := strings.Cut(string(head[len(mark):len(head)-1]), "\n")
	values := make([]string, 0, strings.Count(fields, "\n")) // One allocation serves every name's first value.
	for field := range strings.Lines(fields) {
		name, value, ok := strings.Cut(field[:len(field)-1], ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			if lenient {
				continue
			}
			return "", nil, errors.New("the envelope has a line that is not a header")
		}
		name = http.CanonicalHeaderKey(name)
		values = append(values, strings.Trim(value, " \t"))
		list := slices.Clip(values[len(values)-1:])
		if earlier := h[name]; earlier != nil {
			list = append(earlier, list...)
		}
		h[name] = list
	}
	return line, body[len(head):], nil
}
