package envelope

import (
	"fmt"
	"net/url"
	"strings"
)

// pathBytes are those that package url lets stand in an escaped path.
const pathBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~!$&'()*+,;=:@[]/%"

// KeepEscapes makes a parsed URL keep the escapes with which its path was written. If a
// path holds a byte such as "|", package url escapes it afresh from its decoded form,
// which turns %2F into a slash and so names another resource.
func KeepEscapes(u *url.URL) {
	if strings.TrimLeft(u.RawPath, pathBytes) == "" {
		return
	}
	var escaped []byte
	for _, b := range []byte(u.RawPath) {
		if strings.IndexByte(pathBytes, b) >= 0 {
			escaped = append(escaped, b)
		} else {
			escaped = fmt.Appendf(escaped, "%%%02X", b)
		}
	}
	u.RawPath = string(escaped)
}
