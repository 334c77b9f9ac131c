package journal

import (
	"errors"
	"fmt"
	"slices"
)

// scan checks and indexes every segment, and leaves the last one open. It
// writes nothing.
func (l *Log) scan() error {
	for n := l.manifest.First; n <= l.manifest.Last; n++ {
		src, err := openSource(l.dir, segmentName(n))
		if err != nil {
			return err
		}
		prior := l.tailFile
		l.tailFile = src
		err = l.scanSegment(n, prior)
		if prior.File != nil {
			err = errors.Join(err, prior.Close())
		}
		if err != nil {
			return err
		}
	}
	if len(l.segments) > 0 && l.start < l.segments[0].First {
		return l.tailFile.damage(l.tail().end, "the frame that replaced the earlier segments is gone")
	}
	return nil
}

func (l *Log) scanSegment(number uint64, prior source) error {
	src, seg := l.tailFile, &segment{end: SectorBytes}
	if err := readHeader(src, &seg.segmentHeader); err != nil {
		return err
	}
	size, err := src.Size()
	switch {
	case err != nil:
		return err
	case seg.Journal != l.manifest.Journal || seg.Segment != number:
		return src.damage(0, "the segment belongs to another journal, or under another name")
	case size != seg.Size || size%SectorBytes != 0:
		return src.damage(min(size, seg.Size), fmt.Sprintf("the file has %d bytes, not %d", size, seg.Size))
	case len(l.segments) == 0:
		l.next, l.lastStop = seg.First, Crashed
	case l.tail().end != seg.PriorEnd || l.next != seg.First:
		return prior.damage(l.tail().end, causeZeroed)
	}
	l.segments = append(l.segments, seg)
	for f := &l.frame; seg.end < seg.Size; {
		torn, err := f.load(src, &seg.segmentHeader, seg.end)
		if err != nil {
			return err
		}
		if torn > 0 {
			if number < l.manifest.Last {
				return nil // The next segment's header says whether this is the end.
			}
			return l.checkTail(torn)
		}
		if !l.follows(f) {
			return src.damage(seg.end, "a frame does not follow from the one before")
		}
		l.advance()
		l.lastStop = Crashed
		if f.Closing {
			l.lastStop = Clean
		}
	}
	return nil
}

// follows reports whether f continues the log and holds what its header says.
func (l *Log) follows(f *frame) bool {
	next := f.First
	for data := f.entries(); len(data) > 0; next++ {
		var ok bool
		_, data, ok = nextEntry(data)
		if !ok {
			return false
		}
	}
	return f.First == l.next && f.Next == next && next >= f.First && l.start <= f.Start && f.Start <= next
}

// checkTail makes sure that nothing follows the last whole frame but one
// unfinished write, of at most torn bytes.
func (l *Log) checkTail(torn int64) error {
	seg, buf := l.tail(), l.frame.raw
	var h frameHeader
	for offset := seg.end; offset < seg.Size; {
		size := int(min(seg.Size-offset, int64(len(zeros))))
		buf = slices.Grow(buf[:0], size)[:size]
		if err := l.tailFile.read(buf, offset); err != nil {
			return err
		}
		for sector := range slices.Chunk(buf, SectorBytes) {
			if blankSectors(sector) == 0 {
				if offset >= seg.end+torn || (offset > seg.end && h.parse(sector, &seg.segmentHeader, offset)) {
					return l.tailFile.damage(seg.end, causeZeroed)
				}
				l.lastStop = Crashed
			}
			offset += SectorBytes
		}
	}
	return nil
}
