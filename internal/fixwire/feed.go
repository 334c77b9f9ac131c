package fixwire

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
)

// A Period is a stretch of time in which the session's numbers only rise. It is made of
// an index in the schedule and a generation that an operator raises. Later ones are greater.
type Period uint64

// MaxGeneration is the highest generation, and the highest index too.
const MaxGeneration = 1<<generationBits - 1

const generationBits = 24

// NewPeriod returns the period of an index and a generation.
func NewPeriod(index, generation int) Period {
	return Period(index)<<generationBits | Period(generation)
}

// Index returns the period's place in the schedule.
func (p Period) Index() int { return int(p >> generationBits) }

// Generation counts the periods that operators had begun by p.
func (p Period) Generation() int { return int(p & MaxGeneration) }

func (p Period) String() string { return fmt.Sprintf("%d.%d", p.Index(), p.Generation()) }

// A Position is a place in a feed: after the venue's message with this number.
type Position struct {
	Period Period
	Number Number
}

// AppendTo adds the position as text, such as 0.0.17.
func (p Position) AppendTo(b []byte) []byte {
	b = append(strconv.AppendInt(b, int64(p.Period.Index()), 10), '.')
	b = append(strconv.AppendInt(b, int64(p.Period.Generation()), 10), '.')
	return strconv.AppendUint(b, uint64(p.Number), 10)
}

func (p Position) String() string { return string(p.AppendTo(nil)) }

// ParsePosition reads what AppendTo writes.
func ParsePosition(text string) (Position, error) {
	index, rest, _ := strings.Cut(text, ".")
	generation, number, _ := strings.Cut(rest, ".")
	i, errIndex := strconv.ParseUint(index, 10, generationBits)
	g, errGeneration := strconv.ParseUint(generation, 10, generationBits)
	n, errNumber := strconv.ParseUint(number, 10, 41)
	if errIndex != nil || errGeneration != nil || errNumber != nil {
		return Position{}, fmt.Errorf("%.40q is not a position: give one that the feed has shown, such as 0.0.17", text)
	}
	return Position{NewPeriod(int(i), int(g)), Number(n)}, nil
}

// FeedTarget starts a request that reads a feed, such as /feed?after=0.0.17&wait=4s.
const FeedTarget = "/feed"

// The reply has a line for each entry: a position, a tab, and a message or one of these
// notes. Its last line is no entry, and gives the position from which to go on.
const (
	NoteGap     = "#gap"     // The messages up to this position are malformed, or no node saw them and the venue did not replay them.
	NoteEnd     = "#end"     // The period has ended. This position starts the next.
	NoteMore    = "#more"    // There is more to read, or the node has yet to learn whether there is.
	NoteCurrent = "#current" // The reader has caught up with the venue.
	NoteOffline = "#offline" // The reader has all that the node has, but the session is down.
)

// AppendEscaped adds text in a form that fits on one line and cannot steer a screen.
// It leaves SOH as it is, and writes a backslash or another control character as \xNN.
func AppendEscaped(b, text []byte) []byte {
	const hex = "0123456789abcdef"
	for _, c := range text {
		if c == '\\' || c < ' ' && c != 1 || c == 0x7f {
			b = append(b, '\\', 'x', hex[c>>4], hex[c&15])
		} else {
			b = append(b, c)
		}
	}
	return b
}

// Unescape undoes AppendEscaped, in place.
func Unescape(text []byte) []byte {
	if bytes.IndexByte(text, '\\') < 0 {
		return text
	}
	plain := text[:0]
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '\\' && i+4 <= len(text) {
			n, _ := strconv.ParseUint(string(text[i+2:i+4]), 16, 8) // Only AppendEscaped writes a backslash.
			c = byte(n)
			i += 3
		}
		plain = append(plain, c)
	}
	return plain
}
