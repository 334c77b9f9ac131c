// Package seal turns packets into authenticated, encrypted datagrams and back.
// It does no I/O, so the simulator runs it too.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/understudy-ha/understudy/internal/wire"
)

// A Key is a cluster's or a terminal's key. It seals nothing itself: each process derives its own.
type Key [32]byte

// KeyID is the public fingerprint of a key.
type KeyID = wire.KeyID

// ID returns the key's fingerprint.
func (k Key) ID() KeyID { return KeyID(binary.BigEndian.Uint32(k.derive(nil, "understudy 1 key id"))) }

// String keeps the key out of logs and errors.
func (Key) String() string { return "(a key)" }

func (k Key) derive(salt []byte, purpose string) []byte {
	return must(hkdf.Key(sha256.New, k[:], salt, purpose, 32))
}

// A phase is a run of one sender's counters that share a derived key.
type phase uint64

// phaseBits ends a phase after some 8 million datagrams. At the largest MTU those
// are about 2^32 blocks, a fifth of what TLS 1.3 allows one AES-GCM key.
const phaseBits = 23

func phaseOf(counter uint64) phase { return phase(counter >> phaseBits) }

// A senderKey seals and opens one sender's datagrams of one purpose and phase.
type senderKey struct {
	cipher.AEAD
	phase phase
}

// A purpose is a use of a key. Each derives different sender keys, so that no nonce
// repeats and no datagram can be turned round, even if two purposes have one key.
type purpose uint8

const (
	data purpose = iota
	control
	fromTerminal
	toTerminal
	purposes
)

var labels = [purposes]string{
	data: "understudy 2 data", control: "understudy 2 control",
	fromTerminal: "understudy 2 request", toTerminal: "understudy 2 response",
}

func purposeOf(r wire.Role, a wire.Audience) purpose {
	switch {
	case r == wire.FromTerminal:
		return fromTerminal
	case r == wire.ToTerminal:
		return toTerminal
	case a == wire.Control:
		return control
	}
	return data
}

func (k Key) senderKey(salt wire.Salt, which purpose, p phase) senderKey {
	info := binary.BigEndian.AppendUint64([]byte(labels[which]), uint64(p))
	return senderKey{must(cipher.NewGCM(must(aes.NewCipher(k.derive(salt[:], string(info)))))), p}
}

func (k *senderKey) covers(p phase) bool { return k.AEAD != nil && k.phase == p }

// must is for constructors that fail only on sizes, which are constants here.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A Keyring is the key to send with, and the others that are accepted during a
// rotation. The zero value holds no key.
type Keyring struct {
	Send   Key
	Accept []Key
	// Switched says that Send is newer than the others.
	Switched bool
}

// IDs returns the fingerprints of the keys.
func (r Keyring) IDs() (ids wire.Keyring) {
	if r.Send != (Key{}) {
		ids.Current = r.Send.ID()
	}
	switch {
	case len(r.Accept) == 0:
	case r.Switched:
		ids.Previous = r.Accept[0].ID()
	default:
		ids.Next = r.Accept[0].ID()
	}
	return ids
}

func (r Keyring) all() []Key {
	if r.Send == (Key{}) {
		return nil
	}
	return append([]Key{r.Send}, r.Accept...)
}

// Equal reports whether both hold the same keys in the same places.
func (r Keyring) Equal(other Keyring) bool { return slices.Equal(r.all(), other.all()) }

// Shares reports whether any key is in both.
func (r Keyring) Shares(other Keyring) bool {
	return slices.ContainsFunc(r.all(), func(k Key) bool { return slices.Contains(other.all(), k) })
}

// Keys is what one process holds. Most parties hold only one of them.
type Keys struct {
	Data, Control Keyring
	// Terminal makes the process a terminal, whatever else it holds.
	Terminal TerminalKey
}

// Self returns the identity of the process that has these keys and this salt.
func (k Keys) Self(salt wire.Salt) wire.Sender { return salt.Sender(k.Terminal.Terminal) }

// DataIDs returns the fingerprints of the data keys that are held, or that an issued key comes from.
func (k Keys) DataIDs() wire.Keyring {
	if k.Terminal.Issued() {
		return wire.Keyring{Current: k.Terminal.From}
	}
	return k.Data.IDs()
}

// Equal reports whether both hold the same keys in the same places.
func (k Keys) Equal(other Keys) bool {
	return k.Data.Equal(other.Data) && k.Control.Equal(other.Control) && k.Terminal == other.Terminal
}

// A nonce is four zero bytes and the header's counter.
type nonce [12]byte

func (n *nonce) of(counter uint64) []byte {
	binary.BigEndian.PutUint64(n[4:], counter)
	return n[:]
}
