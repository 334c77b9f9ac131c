package journal

import (
	"errors"
	"fmt"
	"io"
	"sort"
)

// An Entry is an entry read back.
type Entry struct {
	Position Position
	Version  uint16 // The entry was written under this [Options.Version].
	Data     []byte // It is borrowed until the next read.
}

// Replay passes every wanted entry to apply, oldest first.
func (l *Log) Replay(apply func(Entry) error) (err error) {
	r := l.NewReader()
	defer func() { err = errors.Join(err, r.Close()) }()
	for p, next := l.Bounds(); p < next; p++ {
		e, err := r.Read(p)
		if err != nil {
			return err
		}
		if err := apply(e); err != nil {
			return fmt.Errorf("journal %s: entry %d: %w", l.dir.Path(), p, err)
		}
	}
	return nil
}

// A Reader reads entries by position, for one goroutine. It waits for the
// disk, and keeps one frame, so that reading in order is cheap.
type Reader struct {
	log   *Log
	src   source
	seg   segmentHeader // This is the header of src.
	frame frame
	valid bool     // The frame is loaded and checked.
	at    Position // The first entry in rest has this position.
	rest  []byte
}

// NewReader returns a Reader, which must be closed before the Log is.
func (l *Log) NewReader() *Reader { return &Reader{log: l} }

// Read returns the entry at p. The error is io.EOF if that is not durable yet,
// and [ErrDropped] if it is obsolete.
func (r *Reader) Read(p Position) (Entry, error) {
	switch start, next := r.log.Bounds(); {
	case p < start:
		return Entry{}, ErrDropped
	case p >= next:
		return Entry{}, io.EOF
	}
	if !r.valid || p < r.frame.First || p >= r.frame.Next {
		if err := r.seek(p); err != nil {
			if start, _ := r.log.Bounds(); p < start {
				err = ErrDropped // The segment was deleted meanwhile.
			}
			return Entry{}, err
		}
	}
	if p < r.at {
		r.at, r.rest = r.frame.First, r.frame.entries()
	}
	e := Entry{Position: p, Version: r.frame.Version}
	for ; r.at <= p; r.at++ {
		e.Data, r.rest, _ = nextEntry(r.rest) // Open or commit has checked the lengths.
	}
	return e, nil
}

// seek loads the frame that holds p.
func (r *Reader) seek(p Position) error {
	seg, offset, ok := r.log.locate(p)
	if !ok {
		return ErrDropped
	}
	f := &r.frame
	if r.valid && seg == r.seg && p >= f.Next {
		offset = max(offset, f.Offset+frameBytes(f.Length))
	}
	r.valid = false
	if seg != r.seg {
		if err := r.Close(); err != nil {
			return err
		}
		src, err := openSource(r.log.dir, segmentName(seg.Segment))
		if err != nil {
			return err
		}
		r.src, r.seg = src, seg
	}
	for !r.valid {
		if err := f.loadSynced(r.src, &r.seg, offset); err != nil {
			return err
		}
		r.valid = p < f.Next
		offset += frameBytes(f.Length)
	}
	r.at, r.rest = f.First, f.entries()
	return nil
}

// locate finds a frame at or shortly before the one that holds p.
func (l *Log) locate(p Position) (seg segmentHeader, offset int64, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p < l.start {
		return seg, 0, false
	}
	s := l.segments[sort.Search(len(l.segments), func(i int) bool { return l.segments[i].First > p })-1]
	m := s.marks[sort.Search(len(s.marks), func(i int) bool { return s.marks[i].first > p })-1]
	return s.segmentHeader, m.offset, true
}

// Close releases the file that the Reader has open.
func (r *Reader) Close() error {
	src := r.src
	r.src, r.seg, r.valid = source{}, segmentHeader{}, false
	if src.File == nil {
		return nil
	}
	return src.Close()
}
