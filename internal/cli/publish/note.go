package publish

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// A note is what a finished batch leaves at the upstream.
type note struct {
	first uint64 // The digest of line 1 spares most other inputs a comparison.
	end   place
	open  openEnd
	hour  uint64 // It was left in this hour of Unix time.
}

const noteVersion = 1

func (n note) encode() []byte {
	fields := [...]uint64{n.first, n.end.lines, n.end.digest, n.open.whole, n.open.broken, n.hour}
	text, _ := binary.Append([]byte{noteVersion}, binary.BigEndian, fields) // Its size is fixed.
	return text
}

func decodeNote(text []byte) (n note, ok bool) {
	if len(text) == 0 || text[0] != noteVersion {
		return n, false
	}
	var fields [6]uint64
	_, err := binary.Decode(text[1:], binary.BigEndian, &fields)
	n.first = fields[0]
	n.end = place{lines: fields[1], digest: fields[2]}
	n.open = openEnd{whole: fields[3], broken: fields[4]}
	n.hour = fields[5]
	return n, err == nil && n.end.lines > 0 && n.open.broken <= uint64(longestLine)
}

// An openEnd describes a last line that had no line ending, and so may have been cut off.
// It is zero for any other input.
type openEnd struct {
	whole  uint64 // The line had so many bytes before any broken characters.
	broken uint64 // So many of those followed.
}

// brokenCharacter is what UTF-16 that stops within a character is read as.
const brokenCharacter = "\uFFFD"

func openEndOf(line []byte) openEnd {
	whole := len(bytes.TrimRight(line, brokenCharacter))
	return openEnd{whole: uint64(whole), broken: uint64((len(line) - whole) / len(brokenCharacter))}
}

// endsWith reports whether the batch is the lines that have been counted, and then this one.
func (n note) endsWith(before counter, line []byte) bool {
	digest := *before.digest
	after := counter{before.lines, &digest} // It is a copy, since other batches may end here too.
	after.add(line)
	return after.place() == n.end
}

// endsWithin reports whether the batch is the lines that have been counted, and then this
// one cut off.
func (n note) endsWithin(before counter, line []byte) bool {
	if n.open == (openEnd{}) || n.open.whole > uint64(len(line)+len("\r")) {
		return false
	}
	sent := slices.Concat(line, []byte("\r"))[:n.open.whole] // The cut may have been within a CRLF.
	sent = append(sent, strings.Repeat(brokenCharacter, int(n.open.broken))...)
	return n.endsWith(before, sent)
}

// A match is a finished batch with which an input begins. It is zero if there is none.
type match struct {
	note
	cutOff bool // The input goes on within the batch's last line.
}

// candidates returns the batches that an input with this first line may begin with, the
// shortest first.
func candidates(first []byte, notes [][]byte) (batches []note) {
	digest := xxhash.Sum64(first)
	for _, text := range notes {
		n, ok := decodeNote(text)
		if ok && (n.first == digest || n.end.lines == 1 && n.endsWithin(newCounter(), first)) {
			batches = append(batches, n)
		}
	}
	slices.SortStableFunc(batches, func(a, b note) int { return cmp.Compare(a.end.lines, b.end.lines) })
	return batches
}

// longestFinished returns the longest finished batch with which the source begins, and
// the source from its start again.
func longestFinished(source Source, first []byte, notes [][]byte) (Source, match, error) {
	batches := candidates(first, notes)
	if len(batches) == 0 {
		return source, match{}, nil
	}
	twice, err := rewindable(source)
	if err != nil {
		return nil, match{}, err
	}
	longest, err := compare(twice, batches)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, match{}, err
	}
	source, err = twice.rewind()
	return source, longest, err
}

// compare reads the source to the last line of each batch in turn. If the source ends
// first, it returns io.EOF with the longest match so far.
func compare(source Source, batches []note) (longest match, _ error) {
	before := newCounter()
	var last [1][]byte
	for len(batches) > 0 {
		line := batches[0].end.lines
		if err := before.readTo(source, line-1); err != nil {
			return longest, err
		}
		if _, err := source.next(last[:]); err != nil {
			return longest, err
		}
		for ; len(batches) > 0 && batches[0].end.lines == line; batches = batches[1:] {
			switch n := batches[0]; {
			case n.endsWith(before, last[0]):
				longest = match{note: n}
			case longest.end.lines < line && n.endsWithin(before, last[0]): // A batch with the whole line counts for more.
				longest = match{note: n, cutOff: true}
			}
		}
		before.add(last[0])
	}
	return longest, nil
}
