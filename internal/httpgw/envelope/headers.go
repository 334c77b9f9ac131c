package envelope

import (
	"net/http"
	"slices"
	"strings"
	"unicode"
)

// ownHeaders belong to one connection, or to the gateway.
var ownHeaders = []string{"Connection", "Content-Length", "Expect", "Host", "Idempotency-Key", "Keep-Alive",
	"Proxy-Authorization", "Proxy-Connection", "Te", "Trailer",
	"Transfer-Encoding", "Understudy-Outcome", "Upgrade"}

// IsOwn reports whether a header, named in canonical form, never passes the gateway.
func IsOwn(name string) bool { return slices.Contains(ownHeaders, ReadAs(name)) }

// ReadAs returns the header for which a server may take one that is named in canonical form.
// Servers that follow CGI read an underscore as a hyphen, and some do so with all punctuation.
func ReadAs(name string) string {
	hyphenated := strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return '-'
	}, name)
	if hyphenated == name {
		return name
	}
	return http.CanonicalHeaderKey(hyphenated)
}

// KeepEndToEnd removes the headers that never pass, and those that the Connection
// header declares to be for one connection.
func KeepEndToEnd(h http.Header) {
	for _, list := range h["Connection"] {
		for name := range strings.SplitSeq(list, ",") {
			h.Del(strings.TrimSpace(name))
		}
	}
	for name := range h {
		if IsOwn(name) {
			delete(h, name)
		}
	}
}
