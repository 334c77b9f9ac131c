package connector

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"

	"github.com/understudy-ha/understudy/internal/wire"
)

// serverKey returns the Idempotency-Key that the server gets. A terminal's scope goes
// before its key, escaped so that no two scopes can make the same header. Servers
// commonly take 255 characters, so a key that would not fit is replaced by its digest.
func serverKey(scope, key string) string {
	if scope == "" {
		return key
	}
	scope = url.PathEscape(scope)
	if len(scope)+1+len(key) <= wire.MaxKey {
		return scope + "/" + key
	}
	sum := sha256.Sum256([]byte(key))
	return scope + "#" + hex.EncodeToString(sum[:16])
}
