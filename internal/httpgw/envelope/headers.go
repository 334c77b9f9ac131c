package envelope

import (
	"net/http"
	"slices"
	"strings"
)

// ownHeaders belong to one connection, or to the gateway.
var ownHeaders = []string{"Connection", "Content-Length", "Expect", "Host", "Idempotency-Key", "Keep-Alive",
	"Proxy-Authorization", "Proxy-Connection", "Te", "Trailer",
	"Transfer-Encoding", "Understudy-Outcome", "Upgrade"}

// IsOwn reports whether a header, named in canonical form, never passes the gateway.
func IsOwn(name string) bool { return slices.Contains(ownHeaders, name) }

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
