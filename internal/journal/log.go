package journal

import (
	"errors"
	"fmt"
	"slices"
	"sync"
)

// groupBytes caps a frame of several batches, and with it the wait for the
// first of them and the cost of reading one entry back.
const groupBytes = 2 << 20

// alignedBytes is a size from which Go puts memory at the start of a page, as direct writes need.
const alignedBytes = 64 << 10

// A Log is an open journal. One goroutine appends to it and closes it; Bounds,
// Size and Readers may be used from others meanwhile.
type Log struct {
	dir          Dir
	opts         Options
	lastStop     Stop
	manifest     manifest
	manifestFile File
	tailFile     source
	frame        frame
	lastFrame    int64 // This is the offset of the last frame.
	err          error // Once it is set, it never changes.

	background bool // Making and deleting segments may overlap commits.
	making     chore
	spare      File // The making chore leaves the next segment here, filled with zeros.
	deleting   chore

	// Only the appending goroutine changes these, and so reads them unlocked.
	mu          sync.Mutex
	segments    []*segment
	start, next Position
}

// LastStop tells how the run before this one ended.
func (l *Log) LastStop() Stop { return l.lastStop }

// Bounds returns the range [start, next) of durable entries that are wanted.
func (l *Log) Bounds() (start, next Position) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.start, l.next
}

// Size is the number of bytes in the segments in use. A Writer keeps one more
// segment ready.
func (l *Log) Size() (size int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, seg := range l.segments {
		size += seg.Size
	}
	return size
}

// Append returns nil once the batches are durable; as many as fit share a
// sync. After an error any number of them may be, and every later call fails.
func (l *Log) Append(batches ...Batch) error {
	for len(batches) > 0 && l.err == nil {
		n := l.group(batches)
		if err := l.commit(batches[:n], false); err != nil {
			return l.fail(err)
		}
		batches = batches[n:]
	}
	return l.err
}

// group says how many of the batches go in the next frame: at least one.
func (l *Log) group(batches []Batch) int {
	room := min(l.tail().Size-l.tail().end, groupBytes) - frameHeaderBytes
	for i := range batches {
		room -= int64(batches[i].Size())
		if room < 0 {
			return max(i, 1)
		}
	}
	return len(batches)
}

func (l *Log) commit(batches []Batch, closing bool) error {
	f := &l.frame
	f.frameHeader = frameHeader{
		Journal: l.manifest.Journal, First: l.next, Next: l.next, Start: l.start,
		Version: l.opts.Version, Closing: closing,
	}
	f.raw = append(slices.Grow(f.raw[:0], alignedBytes), zeros[:frameHeaderBytes]...)
	for i := range batches {
		b := &batches[i]
		f.raw = append(f.raw, b.data...)
		f.Length += int64(len(b.data))
		f.Start = b.startAfter(f.Start, f.Next)
		f.Next += Position(b.entries)
	}
	size := frameBytes(f.Length)
	f.raw = append(f.raw, zeros[:size-int64(len(f.raw))]...)
	if l.tail().end+size > l.tail().Size {
		if err := l.roll(size); err != nil {
			return err
		}
	}
	f.Segment, f.Offset = l.tail().Segment, l.tail().end
	f.Blank, f.Sum = blankSectors(f.raw[SectorBytes:]), checksum(f.raw[frameHeaderBytes:])
	putHeader(f.raw[:frameHeaderBytes], &f.frameHeader)
	if err := writeSynced(l.tailFile.File, f.raw, f.Offset); err != nil {
		return err
	}
	l.advance()
	if cap(f.raw) > 2*groupBytes {
		f.raw = nil // One large checkpoint must not pin its size for good.
	}
	return l.dropObsolete()
}

// advance counts l.frame as part of the log.
func (l *Log) advance() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tail().add(&l.frame.frameHeader)
	l.start, l.next, l.lastFrame = l.frame.Start, l.frame.Next, l.frame.Offset
}

func (l *Log) tail() *segment { return l.segments[len(l.segments)-1] }

// roll starts a segment with room for a frame of need bytes. The manifest
// lists it only once it is whole, and before it holds a frame.
func (l *Log) roll(need int64) error {
	if !l.making.started() {
		l.makeSpare()
	}
	if err := l.making.wait(); err != nil {
		return err
	}
	seg := &segment{end: SectorBytes, segmentHeader: segmentHeader{
		Journal: l.manifest.Journal, Segment: l.manifest.Last + 1,
		Size: max(l.spareBytes(), SectorBytes+need), First: l.next,
	}}
	if len(l.segments) > 0 {
		seg.PriorEnd = l.tail().end
		if err := l.tailFile.Close(); err != nil {
			return err
		}
	}
	l.tailFile, l.spare = source{File: l.spare}, nil
	if err := writeZeros(l.tailFile, l.spareBytes(), seg.Size); err != nil {
		return err
	}
	if err := writeHeader(l.tailFile, &seg.segmentHeader); err != nil {
		return err
	}
	l.manifest.Last++
	if err := writeHeader(l.manifestFile, &l.manifest); err != nil {
		return err
	}
	l.mu.Lock()
	l.segments = append(l.segments, seg)
	l.mu.Unlock()
	if l.background {
		l.makeSpare()
	}
	return nil
}

func (l *Log) spareBytes() int64 {
	size := int64(firstSegmentBytes)
	if len(l.segments) > 0 {
		size = 2 * l.tail().Size
	}
	return max(min(size, l.opts.SegmentBytes), 2*SectorBytes)
}

func (l *Log) makeSpare() {
	name, size := segmentName(l.manifest.Last+1), l.spareBytes()
	l.making.start(l.background, func() (err error) {
		l.spare, err = l.dir.Create(name)
		if err != nil {
			return err
		}
		if err := writeZeros(l.spare, 0, size); err != nil {
			return err
		}
		return l.dir.Sync()
	})
}

// dropObsolete deletes the segments that hold no wanted entry, once the
// manifest no longer lists them.
func (l *Log) dropObsolete() error {
	var names []string
	for i := 1; i < len(l.segments) && l.segments[i].First <= l.start; i++ {
		names = append(names, segmentName(l.segments[i-1].Segment))
	}
	if len(names) == 0 {
		return nil
	}
	l.manifest.First += uint64(len(names))
	if err := errors.Join(l.deleting.wait(), writeHeader(l.manifestFile, &l.manifest)); err != nil {
		return err
	}
	l.mu.Lock()
	l.segments = slices.Delete(l.segments, 0, len(names))
	l.mu.Unlock()
	return l.delete(names)
}

// delete removes dropped segments. No entry depends on that, so in the
// background a failure can wait for the next drop, or Close, to report it.
func (l *Log) delete(names []string) error {
	if !l.background {
		return l.remove(names)
	}
	l.deleting.start(true, func() error { return l.remove(names) })
	return nil
}

func (l *Log) remove(names []string) error {
	for _, name := range names {
		if err := l.dir.Remove(name); err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) fail(err error) error {
	l.err = err
	if !errors.As(err, new(*DamageError)) {
		l.err = fmt.Errorf("journal %s: %w", l.dir.Path(), err)
	}
	return l.err
}

// Close records a clean stop and releases the directory. If the Log has
// failed, it only releases, and returns that failure.
func (l *Log) Close() error {
	err := l.err
	if err == nil {
		err = l.commit(nil, true)
		if err != nil {
			err = l.fail(err)
		}
	}
	return errors.Join(err, l.Abandon())
}

// Abandon releases the directory without recording a clean stop.
func (l *Log) Abandon() error {
	if errors.Is(l.err, ErrClosed) {
		return nil
	}
	l.err = ErrClosed
	_ = l.making.wait() // The spare is no longer needed; the next Open deletes it.
	err := l.deleting.wait()
	for _, f := range []File{l.spare, l.tailFile.File, l.manifestFile} {
		if f != nil {
			err = errors.Join(err, f.Close())
		}
	}
	return errors.Join(err, l.dir.Close())
}

// A chore is slow file work that a commit need not wait for.
type chore struct{ done chan error }

func (c *chore) started() bool { return c.done != nil }

func (c *chore) start(background bool, work func() error) {
	done := make(chan error, 1)
	c.done = done
	if background {
		go func() { done <- work() }()
	} else {
		done <- work()
	}
}

func (c *chore) wait() error {
	if !c.started() {
		return nil
	}
	err := <-c.done
	c.done = nil
	return err
}
