package publish

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/understudy-ha/understudy/terminal"
)

// A place stands for the first so many lines of an input.
type place struct{ lines, digest uint64 }

// appendKey writes the place as a request's key: the digest in hex, a colon, and the lines.
func (p place) appendKey(b []byte) []byte {
	var sum [8]byte
	binary.BigEndian.PutUint64(sum[:], p.digest)
	return strconv.AppendUint(append(hex.AppendEncode(b, sum[:]), ':'), p.lines, 10)
}

// placeOf reads the last key of a stream. A key that some other program wrote gives a
// place that no input has.
func placeOf(at terminal.Progress) (p place) {
	digest, lines, _ := strings.Cut(at.LastKey, ":")
	p.digest, _ = strconv.ParseUint(digest, 16, 64)
	p.lines, _ = strconv.ParseUint(lines, 10, 64)
	p.lines = cmp.Or(p.lines, at.Next-1) // The first release's keys had the digest alone.
	return p
}

// A counter follows the place through an input.
type counter struct {
	lines  uint64
	digest *xxhash.Digest
}

func newCounter() counter { return counter{digest: xxhash.New()} }

func (c *counter) place() place { return place{c.lines, c.digest.Sum64()} }

func (c *counter) add(body []byte) {
	c.lines++
	_, _ = c.digest.Write(body)
	_, _ = c.digest.WriteString("\n")
}

// readTo counts the source's lines up to the given one. It returns io.EOF if there are fewer.
func (c *counter) readTo(source Source, line uint64) error {
	bodies := make([][]byte, batchRequests)
	for c.lines < line {
		n, err := source.next(bodies[:min(line-c.lines, batchRequests)])
		if err != nil {
			return err
		}
		for _, body := range bodies[:n] {
			c.add(body)
		}
	}
	return nil
}

// A resumable stream gives each request its place as its key. The upstream hands the
// last one back, so a rerun can tell that it skips the very lines that were delivered.
type resumable struct {
	*terminal.Stream
	counter
	keys     []byte
	ends     []int
	requests []terminal.Request
}

func newResumable(s *terminal.Stream) *resumable { return &resumable{Stream: s, counter: newCounter()} }

func (s *resumable) Send(ctx context.Context, bodies ...[]byte) (uint64, error) {
	s.keys, s.ends, s.requests = s.keys[:0], s.ends[:0], s.requests[:0]
	for _, body := range bodies {
		s.add(body)
		s.keys = s.place().appendKey(s.keys)
		s.ends = append(s.ends, len(s.keys))
	}
	keys, start := string(s.keys), 0
	for i, body := range bodies {
		s.requests = append(s.requests, terminal.Request{Body: body, Key: keys[start:s.ends[i]]})
		start = s.ends[i]
	}
	return s.SendRequests(ctx, s.requests...)
}
