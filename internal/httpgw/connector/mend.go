package connector

import (
	"bufio"
	"bytes"
	"errors"

	"golang.org/x/net/http/httpguts"
)

var errNotHTTP = errors.New("the response is not HTTP")

// appendMendedHead reads the head of an HTTP/1 response, and appends it with only valid
// headers. The request has run by now, so a sloppy header must not cost the caller its
// answer. Left to itself, net/http refuses some such headers and misreads others.
func appendMendedHead(head []byte, in *bufio.Reader) ([]byte, error) {
	head, err := appendLine(head, in)
	if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(head, []byte("HTTP/")) {
		return nil, errNotHTTP
	}
	head = append(head, '\n')
	for keep := false; ; {
		start := len(head)
		head, err = appendLine(head, in)
		if err != nil {
			return nil, err
		}
		line := head[start:]
		if len(line) == 0 {
			return append(head, '\n'), nil
		}
		// An indented line continues the header above, and is kept or dropped with it.
		if line[0] != ' ' && line[0] != '\t' {
			keep = mendName(line)
		}
		if keep {
			blankControls(line)
			head = append(head, '\n')
		} else {
			head = head[:start]
		}
	}
}

// appendLine appends a line of any length, without its ending.
func appendLine(b []byte, in *bufio.Reader) ([]byte, error) {
	for start := len(b); ; {
		part, err := in.ReadSlice('\n')
		b = append(b, part...)
		if err == nil {
			line := bytes.TrimSuffix(b[start:len(b)-1], []byte("\r"))
			return b[:start+len(line)], nil
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return nil, err
		}
	}
}

// mendName moves a header's colon up to its name, since RFC 9112 allows no space between
// them. It reports whether the line has a valid name.
func mendName(line []byte) bool {
	before, _, found := bytes.Cut(line, []byte(":"))
	name := bytes.TrimRight(before, " \t")
	if !found || len(name) == 0 || bytes.ContainsFunc(name, func(r rune) bool { return !httpguts.IsTokenRune(r) }) {
		return false
	}
	line[len(before)] = ' '
	line[len(name)] = ':'
	return true
}

// blankControls puts a space for each control character that no header may hold.
func blankControls(line []byte) {
	const del = 0x7f
	for i, b := range line {
		if b < ' ' && b != '\t' || b == del {
			line[i] = ' '
		}
	}
}

// interim reports whether a head has a 1xx status that another response follows.
func interim(head []byte) bool {
	line, _, _ := bytes.Cut(head, []byte("\n"))
	_, status, _ := bytes.Cut(line, []byte(" "))
	status = bytes.TrimLeft(status, " ")
	return bytes.HasPrefix(status, []byte("1")) && !bytes.HasPrefix(status, []byte("101"))
}
