package wire

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxTerminal bounds the encoding of a Terminal.
const MaxTerminal = binary.MaxVarintLen32 + 1 + MaxName

// A Generation tells the keys that are issued for one name apart, so that the older
// ones can be revoked. Zero stands for a holder of the data key.
type Generation uint32

// A mark ends the id of each stream of a terminal with an issued key. Whoever has
// the id and the name can therefore tell whose stream it is, with no table.
type mark [6]byte

const markAt = len(StreamID{}) - len(mark{})

func markOf(name string) mark {
	var buf [2 * MaxName]byte
	sum := sha256.Sum256(append(append(buf[:0], "understudy 2 stream "...), name...))
	return mark(sum[:])
}

// A Terminal is the holder of a terminal's key.
type Terminal struct {
	Name       string
	Generation Generation
	mark       mark
}

// NewTerminal returns the holder of the key with this name and generation.
func NewTerminal(name string, g Generation) Terminal {
	t := Terminal{Name: name, Generation: g}
	if t.Issued() {
		t.mark = markOf(name)
	}
	return t
}

// Issued reports whether t holds a key of its own. A holder of the data key
// chooses its name freely.
func (t Terminal) Issued() bool { return t.Generation != 0 }

// Stream turns a random id into that of a stream of t's.
func (t Terminal) Stream(id StreamID) StreamID {
	if t.Issued() {
		copy(id[markAt:], t.mark[:])
	}
	return id
}

// Owns reports whether t may speak for a stream. A holder of the data key could
// derive any terminal's key, so nothing is gained by checking it.
func (t Terminal) Owns(id StreamID) bool { return !t.Issued() || mark(id[markAt:]) == t.mark }

// Issued reports whether the stream belongs to the holder of a key that was issued
// for the name of its terminal. It computes a hash, so ask once for each stream.
func (id StreamID) Issued(terminal string) bool { return mark(id[markAt:]) == markOf(terminal) }

// AppendTo encodes t.
func (t Terminal) AppendTo(b []byte) []byte {
	return AppendBytes(AppendUvarint(b, uint64(t.Generation)), t.Name)
}

// DecodeTerminal reads what follows the fixed fields of a header that Decode accepted.
func DecodeTerminal(b []byte) Terminal {
	r := Read(b)
	name, g := readTerminal(&r)
	return NewTerminal(string(name), g)
}

func readTerminal(r *Reader) (name []byte, g Generation) {
	g = Generation(r.UpTo(math.MaxUint32))
	return r.Bytes(MaxName), g
}

// Sender returns the identity of the process with this salt. The terminal is zero
// for any other party. It goes into the hash so that no terminal can choose
// another's address.
func (s Salt) Sender(t Terminal) Sender {
	var buf [len(s) + MaxTerminal]byte
	sum := sha256.Sum256(t.AppendTo(append(buf[:0], s[:]...)))
	return Sender(sum[:])
}

// Group returns whom t's processes are charged to wherever they are remembered, and
// how many of them may be. All holders of a cluster key share the zero Terminal.
func (t Terminal) Group() (group Terminal, processes int) {
	if t.Issued() {
		return t, 256
	}
	return Terminal{}, 8192
}

// CheckName says what is wrong with a terminal's name, if anything.
func CheckName(name string) error {
	switch {
	case name == "":
		return errors.New("the terminal's name is empty")
	case strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) || r == utf8.RuneError }):
		return fmt.Errorf("the terminal's name %q is not printable text", name)
	case len(name) > MaxName:
		return fmt.Errorf("the terminal's name is %d bytes long: the limit is %d", len(name), MaxName)
	}
	return nil
}
