package textfile

import (
	"bytes"
	"errors"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

// sampleBytes is how much of its start a text is judged by.
const sampleBytes = 64 << 10

// NewReader drops a byte order mark and, if it marks UTF-16, converts to UTF-8.
// Anything else passes unchanged, so call [CheckEncoding] first.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// CheckEncoding refuses text that [NewReader] would garble, given its start.
func CheckEncoding(start []byte) error {
	start = start[:min(len(start), sampleBytes)]
	marked := func(mark string) bool { return bytes.HasPrefix(start, []byte(mark)) }
	switch {
	case bytes.IndexByte(start, 0) < 0, marked("\uFEFF"):
		return nil
	case readsAs(start, utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)), readsAs(start, utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)):
		return errors.New("the text is UTF-32: save it as UTF-8")
	case marked("\xff\xfe"), marked("\xfe\xff"):
		return nil
	case readsAs(start, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)), readsAs(start, unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)):
		return errors.New("the text looks like UTF-16 with no byte order mark: save it as UTF-8")
	}
	return nil
}

// readsAs reports whether start is valid in a wide encoding, and then has a line
// ending or is mostly printable ASCII. A stray NUL in other input does not make it so.
func readsAs(start []byte, e encoding.Encoding) bool {
	text, err := e.NewDecoder().Bytes(start)
	// The sample may end in the middle of a character.
	text = bytes.TrimRight(text, "\uFFFD")
	if err != nil || bytes.ContainsAny(text, "\x00\uFFFD") {
		return false
	}
	ascii := 0
	for _, b := range text {
		if ' ' <= b && b <= '~' {
			ascii++
		}
	}
	return bytes.ContainsRune(text, '\n') || 2*ascii > utf8.RuneCount(text)
}
