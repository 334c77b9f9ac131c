package settings

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"

	"github.com/understudy-ha/understudy/internal/wire"
)

// The package comment explains these limits.
const (
	MaxValue = 256  // A value holds so many bytes.
	MaxKeys  = 4096 // Each kind may have so many keys.
	MaxRate  = 1_000_000_000

	maxKey = 16 + wire.MaxName // This leaves room for the kinds of later releases.
)

// A kind is the part of a key before its first dot.
type kind int

const (
	kindHalt kind = iota
	kindBlock
	kindRate
	kindDrain
	kindApp
	kindJournal
	kindRevoked
	kindFIX
	kindUnknown // A later release's key is stored and passed on, but not applied.
	kindCount
)

var kindWords = []string{"halt", "block", "rate", "drain", "app", "journal", "revoked", "fix"}

var kindNouns = [kindUnknown]string{kindBlock: "TERMINAL", kindRate: "TERMINAL", kindDrain: "NODE", kindApp: "NAME", kindJournal: "ID", kindRevoked: "TERMINAL", kindFIX: "logout"}

func splitKey(key string) (k kind, name string) {
	word, name, dotted := strings.Cut(key, ".")
	k = kind(slices.Index(kindWords, word))
	if k < 0 || (k == kindHalt && dotted) || (k != kindHalt && name == "") {
		return kindUnknown, key
	}
	return k, name
}

func kindOf(key string) kind {
	k, _ := splitKey(key)
	return k
}

// CheckKey says what is wrong with a key, if anything.
func CheckKey(key string) error {
	if err := checkText("the key", key, maxKey); err != nil {
		return err
	}
	k, name := splitKey(key)
	if k == kindUnknown {
		return fmt.Errorf("unknown key %q: the nearest is %q (the keys are halt, block.TERMINAL, rate.TERMINAL, drain.NODE and app.NAME)",
			key, nearestKey(key))
	}
	return checkText(fmt.Sprintf("the name in %q", key), name, wire.MaxName)
}

func nearestKey(key string) string {
	word, name := key, ""
	if i := strings.IndexAny(key, ".:/_- "); i >= 0 {
		word, name = key[:i], key[i+1:]
	}
	word = nearest(strings.ToLower(word), kindWords)
	k := kind(slices.Index(kindWords, word))
	if k == kindHalt {
		return word
	}
	if name == "" {
		name = kindNouns[k]
	}
	return word + "." + name
}

func nearest(word string, known []string) string {
	return slices.MinFunc(known, func(a, b string) int {
		return levenshtein.ComputeDistance(word, a) - levenshtein.ComputeDistance(word, b)
	})
}

// Check says what is wrong with a key or its value, if anything.
//
// The value of halt, block.TERMINAL and drain.NODE is true or false (or on,
// off, yes, no, 1, 0), and may go on with a colon and a reason. That of
// rate.TERMINAL is a whole number of requests a second, as 500 or 500/s. That
// of app.NAME is any line of text.
func Check(key, value string) error {
	if err := CheckKey(key); err != nil {
		return err
	}
	if err := checkText("the value of "+key, value, MaxValue); err != nil {
		return err
	}
	_, _, err := parseValue(kindOf(key), value)
	if kindOf(key) == kindFIX {
		err = checkFIX(key, value)
	}
	if err != nil {
		return fmt.Errorf("%s cannot be %q: %w", key, value, err)
	}
	return nil
}

// JournalKey returns the key under which the members remember a journal of the upstream's.
func JournalKey(id string) string { return kindWords[kindJournal] + "." + id }

// IsJournalKey reports whether a key comes from JournalKey.
func IsJournalKey(key string) bool { return kindOf(key) == kindJournal }

// Drains reports whether a write would drain a node, and which.
func Drains(key, value string) (node string, drains bool) {
	k, name := splitKey(key)
	_, applies, _ := parseValue(k, value)
	return name, k == kindDrain && applies
}

func checkText(what, text string, limit int) error {
	if len(text) > limit {
		return fmt.Errorf("%s has %d bytes, and the limit is %d", what, len(text), limit)
	}
	if !utf8.ValidString(text) {
		return fmt.Errorf("%s is not valid UTF-8", what)
	}
	for i, r := range text {
		if !unicode.IsGraphic(r) {
			return fmt.Errorf("%s has the unprintable character %q at byte %d", what, r, i)
		}
	}
	return nil
}

// A rule is a value as the relay uses it.
type rule struct {
	text       string // This is a reason, or an app value.
	rate       int
	generation wire.Generation
}

var (
	errSwitch = errors.New(`write true or false, with a reason after a colon if you like, as in "true: market closed"`)
	errRate   = fmt.Errorf("write a whole number of requests a second, from 1 to %d; to lift the limit delete the key, and to stop the terminal block it", MaxRate)
)

// parseValue also reports whether the value has any effect.
func parseValue(k kind, value string) (r rule, applies bool, err error) {
	switch k {
	case kindHalt, kindBlock, kindDrain:
		word, reason, _ := strings.Cut(value, ":")
		switch strings.ToLower(strings.TrimSpace(word)) {
		case "true", "on", "yes", "1":
			return rule{text: strings.TrimSpace(reason)}, true, nil
		case "false", "off", "no", "0":
			return rule{}, false, nil
		}
		return rule{}, false, errSwitch
	case kindRate:
		n, err := strconv.Atoi(strings.TrimSuffix(strings.TrimSpace(value), "/s"))
		if err != nil || n < 1 || n > MaxRate {
			return rule{}, false, errRate
		}
		return rule{rate: n}, true, nil
	case kindRevoked:
		r.generation, err = parseGeneration(value)
		return r, err == nil, err
	default:
		return rule{text: value}, k == kindApp || k == kindJournal || k == kindFIX, nil
	}
}
