package publish

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync/atomic"

	"github.com/understudy-ha/understudy/internal/textfile"
	"github.com/understudy-ha/understudy/terminal"
)

// A Source yields the bodies to publish.
type Source interface {
	// next waits for one body and returns it with any that are ready behind it,
	// at most len(into). They are valid until the next call. At the end it
	// returns io.EOF.
	next(into [][]byte) (int, error)
	// atHand reports whether next would return a body without waiting.
	atHand() bool
	// share returns how much of the whole has been yielded, or 0 if that is not
	// known. Any goroutine may call it.
	share() float64
	// openEnd describes the last line if it had no line ending. Call it once next has
	// returned io.EOF.
	openEnd() openEnd
}

// Lines yields each line of r, without its LF or CRLF. size is r's length in
// bytes, or 0 if that is not known.
func Lines(r io.Reader, size int64) Source {
	l := &lines{in: bufio.NewReaderSize(r, longestLine), size: size}
	if file, ok := r.(io.ReadSeeker); ok && size > 0 {
		if start, err := file.Seek(0, io.SeekCurrent); err == nil {
			return &fileLines{l, file, start}
		}
	}
	return l
}

// fileLines are the lines of a file, which can be read again.
type fileLines struct {
	*lines
	file  io.ReadSeeker
	start int64
}

func (f *fileLines) rewind() (Source, error) {
	_, err := f.file.Seek(f.start, io.SeekStart)
	return Lines(f.file, f.size), err
}

const longestLine = terminal.MaxBody + len("\r\n")

type lines struct {
	in    *bufio.Reader
	count uint64
	size  int64
	used  atomic.Int64
	ended bool // A terminal would wait for more input after its end of file.
	open  openEnd
}

func (l *lines) next(into [][]byte) (int, error) {
	line, err := l.wait()
	if err != nil {
		return 0, err
	}
	into[0] = body(line)
	// Only what is buffered already: a read could block, and would move the lines.
	ready, _ := l.in.Peek(min(l.in.Buffered(), batchBytes))
	n, taken := 1, 0
	for ; n < len(into); n++ {
		end := bytes.IndexByte(ready[taken:], '\n') + 1
		if end == 0 {
			break
		}
		into[n] = body(ready[taken : taken+end])
		taken += end
	}
	_, err = l.in.Discard(taken)
	l.count += uint64(n)
	l.used.Add(int64(len(line) + taken))
	return n, err
}

func (l *lines) atHand() bool {
	ready, _ := l.in.Peek(l.in.Buffered())
	return bytes.IndexByte(ready, '\n') >= 0
}

// wait reads one line, with its ending.
func (l *lines) wait() ([]byte, error) {
	if l.ended {
		return nil, io.EOF
	}
	if l.count == 0 {
		first, err := l.in.Peek(1)
		if err != nil {
			return nil, err
		}
		start, _ := l.in.Peek(l.in.Buffered())
		if err := textfile.CheckEncoding(start); err != nil {
			return nil, fmt.Errorf("nothing was sent, since %w", err)
		}
		// The decoder holds back the first three bytes, which would stall a short
		// first line on a pipe, so it only gets input that may begin with a mark.
		if first[0] >= 0xEF {
			l.in = bufio.NewReaderSize(textfile.NewReader(l.in), longestLine)
		}
	}
	line, err := l.in.ReadSlice('\n')
	l.ended = errors.Is(err, io.EOF)
	switch {
	case l.count == 0 && err != nil && bytes.IndexByte(body(line), '\r') >= 0:
		return nil, errors.New(`the input's lines end in CR alone, so nothing was sent: convert it with tr '\r' '\n'`)
	case len(body(line)) > terminal.MaxBody:
		return nil, fmt.Errorf("line %d is longer than the limit of 1 MiB (%d bytes): it and the lines after it were not sent", l.count+1, terminal.MaxBody)
	case l.ended && len(line) > 0:
		l.open = openEndOf(body(line))
		return line, nil
	}
	return line, err
}

func body(line []byte) []byte {
	return bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
}

func (l *lines) openEnd() openEnd { return l.open }

func (l *lines) share() float64 {
	if l.size == 0 {
		return 0
	}
	return float64(l.used.Load()) / float64(l.size)
}

// Numbers yields count bodies of size bytes: the numbers from 1, padded with
// zeros, or their last digits if they are too long.
func Numbers(count uint64, size int) Source {
	slots := min(batchRequests, 1+batchBytes/max(size, 1))
	return &numbers{count: count, size: size, slots: slots, space: bytes.Repeat([]byte("0"), slots*size)}
}

type numbers struct {
	count       uint64
	size, slots int
	space       []byte // Numbers only grow, so each covers the last one in its slot.
	made        atomic.Uint64
}

func (g *numbers) atHand() bool { return g.made.Load() < g.count }

func (g *numbers) next(into [][]byte) (int, error) {
	made := g.made.Load()
	n := int(min(uint64(min(len(into), g.slots)), g.count-made))
	if n == 0 {
		return 0, io.EOF
	}
	var scratch [20]byte
	for i := range n {
		digits := strconv.AppendUint(scratch[:0], made+uint64(i)+1, 10)
		digits = digits[max(0, len(digits)-g.size):]
		into[i] = g.space[i*g.size : (i+1)*g.size]
		copy(into[i][g.size-len(digits):], digits)
	}
	g.made.Add(uint64(n))
	return n, nil
}

func (g *numbers) rewind() (Source, error) { return Numbers(g.count, g.size), nil }

func (g *numbers) openEnd() openEnd { return openEnd{} }

func (g *numbers) share() float64 { return float64(g.made.Load()) / float64(max(g.count, 1)) }
