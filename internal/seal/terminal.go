package seal

import "github.com/understudy-ha/understudy/internal/wire"

// A TerminalKey lets its holder speak as one terminal, and open what is for it.
type TerminalKey struct {
	wire.Terminal
	Key  Key
	From KeyID // It is derived from this data key.
}

// Issue derives a terminal's key from the data key k.
func (k Key) Issue(t wire.Terminal) TerminalKey { return TerminalKey{t, k.terminalKey(t), k.ID()} }

func (k Key) terminalKey(t wire.Terminal) Key {
	return Key(k.derive(nil, string(t.AppendTo([]byte("understudy 2 terminal key")))))
}

// heldKeys are a process's keys, by their ids.
type heldKeys struct {
	data, control map[KeyID]Key
	own           TerminalKey
}

func (k Keys) held() heldKeys {
	byID := func(ring Keyring) map[KeyID]Key {
		keys := map[KeyID]Key{}
		for _, key := range ring.all() {
			keys[key.ID()] = key
		}
		return keys
	}
	return heldKeys{byID(k.Data), byID(k.Control), k.Terminal}
}

func (h *heldKeys) isTerminal() bool { return h.own.Key != Key{} }

// has reports whether any key with this id can serve the purpose.
func (h *heldKeys) has(p purpose, id KeyID) (ok bool) {
	switch {
	case p == control:
		_, ok = h.control[id]
	case p != data && h.isTerminal() && id == h.own.From:
		ok = true
	default:
		_, ok = h.data[id]
	}
	return ok
}

// base returns the key that senders derive theirs from. The terminal is the one
// whose key is meant, or zero for our own.
func (h *heldKeys) base(p purpose, id KeyID, t wire.Terminal) (key Key, ok bool) {
	if p == control {
		key, ok = h.control[id]
		return key, ok
	}
	if p == toTerminal && h.isTerminal() {
		t = h.own.Terminal
	}
	key, ok = h.data[id]
	switch {
	case p == data:
		return key, ok
	case ok:
		return key.terminalKey(t), true
	}
	return h.own.Key, h.isTerminal() && id == h.own.From && t == h.own.Terminal
}
