package journal

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
)

// markBytes is the least distance between two marks. It keeps the index small
// however small the frames are.
const markBytes = 64 << 10

// A segment is what a Log remembers of a segment file.
type segment struct {
	segmentHeader
	end   int64 // Frames fill [SectorBytes, end).
	marks []mark
}

// A mark says where a frame starts.
type mark struct {
	first  Position
	offset int64
}

func (s *segment) add(h *frameHeader) {
	if len(s.marks) == 0 || h.Offset-s.marks[len(s.marks)-1].offset >= markBytes {
		s.marks = append(s.marks, mark{h.First, h.Offset})
	}
	s.end = h.Offset + frameBytes(h.Length)
}

// A source reads a file of a journal, and checks what it reads.
type source struct {
	File
	path string
}

func openSource(dir Dir, name string) (source, error) {
	f, err := dir.Open(name)
	s := source{f, filepath.Join(dir.Path(), name)}
	if errors.Is(err, fs.ErrNotExist) {
		err = s.damage(0, "the file is missing")
	}
	return s, err
}

func (s source) damage(offset int64, cause string) error {
	return &DamageError{File: s.path, Offset: offset, Cause: cause}
}

func (s source) read(b []byte, offset int64) error {
	n, err := s.ReadAt(b, offset)
	if n == len(b) {
		return nil
	}
	if errors.Is(err, io.EOF) {
		return s.damage(offset+int64(n), "the file is cut short")
	}
	return err
}

func readHeader[H header](s source, h *H) error {
	var sector [SectorBytes]byte
	if err := s.read(sector[:], 0); err != nil {
		return err
	}
	if !getHeader(sector[:], h) {
		return s.damage(0, "the file's header fails its checksum")
	}
	return nil
}

// A frame is a buffer for one commit.
type frame struct {
	frameHeader
	raw []byte
}

func (f *frame) entries() []byte { return f.raw[frameHeaderBytes:][:f.Length] }

// parse reports whether sector starts a frame that was written at this place.
func (f *frameHeader) parse(sector []byte, seg *segmentHeader, offset int64) bool {
	return getHeader(sector[:frameHeaderBytes], f) &&
		f.Journal == seg.Journal && f.Segment == seg.Segment && f.Offset == offset &&
		f.Length >= 0 && f.Length <= seg.Size-offset-frameHeaderBytes
}

// load reads the frame at offset. If zeros stand where a crash could have left
// them, it returns how many bytes that write may have covered; otherwise 0.
func (f *frame) load(src source, seg *segmentHeader, offset int64) (torn int64, err error) {
	f.raw = slices.Grow(f.raw[:0], SectorBytes)[:SectorBytes]
	if err := src.read(f.raw, offset); err != nil {
		return 0, err
	}
	if blankSectors(f.raw) == 1 {
		return seg.Size - offset, nil
	}
	if !f.parse(f.raw, seg, offset) {
		return 0, src.damage(offset, "a frame's header is not valid")
	}
	size := frameBytes(f.Length)
	f.raw = slices.Grow(f.raw, int(size)-SectorBytes)[:size]
	if err := src.read(f.raw[SectorBytes:], offset+SectorBytes); err != nil {
		return 0, err
	}
	switch {
	case checksum(f.raw[frameHeaderBytes:]) == f.Sum:
		return 0, nil
	case blankSectors(f.raw[SectorBytes:]) > f.Blank:
		return size, nil
	}
	return 0, src.damage(offset, "a frame fails its checksum")
}

// loadSynced is load for a frame that is known to have been synced.
func (f *frame) loadSynced(src source, seg *segmentHeader, offset int64) error {
	torn, err := f.load(src, seg, offset)
	if torn > 0 {
		return src.damage(offset, causeZeroed)
	}
	return err
}

const causeZeroed = "part of a synced frame reads as zeros"
