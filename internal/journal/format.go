package journal

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
)

const (
	// SectorBytes is the unit that a disk writes whole or not at all.
	SectorBytes = 512

	containerVersion = 1
	magic            = "understudy log\r\n"
	maxFormatName    = 32

	manifestName  = "manifest"
	manifestDraft = "manifest.new"
	segmentSuffix = ".log"

	sumBytes         = 4
	frameHeaderBytes = sumBytes + 72
)

// A manifest is one sector, so it can be overwritten in place. Every container
// version must keep that sector's checksum and the first two fields.
type manifest struct {
	Magic       [len(magic)]byte
	Container   uint16
	Version     uint16
	Format      [maxFormatName]byte
	Journal     uint64 // It is random, so that no entry can pass for a header.
	First, Last uint64 // These number segments. Last is 0 until creation is complete.
}

// A segmentHeader is the first sector of a segment.
type segmentHeader struct {
	Journal  uint64
	Segment  uint64
	Size     int64
	First    Position // The segment's first entry has this position.
	PriorEnd int64    // The frames of the previous segment end here.
}

// A frameHeader starts a commit.
type frameHeader struct {
	Journal uint64
	Segment uint64
	Offset  int64
	Length  int64    // It counts the bytes of the entries.
	First   Position // The entries are [First, Next).
	Next    Position
	Start   Position // No entry before this one is still wanted.
	Blank   uint64   // It counts the frame's all-zero sectors. A torn frame has more.
	Sum     uint32   // It covers the entries and the padding.
	Version uint16   // The entries are in this version of the owner's format.
	Closing bool     // The frame marks a clean stop.
	_       uint8
}

type header interface {
	manifest | segmentHeader | frameHeader
}

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	zeros      = make([]byte, 1<<20) // Memory of this size is aligned, as direct writes need.
)

func checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

// putHeader fills b with a checksum of the rest of b, and h.
func putHeader[H header](b []byte, h *H) {
	if _, err := binary.Encode(b[sumBytes:], binary.LittleEndian, h); err != nil {
		panic(fmt.Sprintf("journal: %T does not fit %d bytes", h, len(b)))
	}
	binary.LittleEndian.PutUint32(b, checksum(b[sumBytes:]))
}

// getHeader reverses putHeader, and reports whether the checksum holds.
func getHeader[H header](b []byte, h *H) bool {
	if binary.LittleEndian.Uint32(b) != checksum(b[sumBytes:]) {
		return false
	}
	_, err := binary.Decode(b[sumBytes:], binary.LittleEndian, h)
	return err == nil
}

// writeHeader durably makes h the first sector of f.
func writeHeader[H header](f File, h *H) error {
	var sector [SectorBytes]byte
	putHeader(sector[:], h)
	return writeSynced(f, sector[:], 0)
}

func writeSynced(f File, b []byte, offset int64) error {
	if _, err := f.WriteAt(b, offset); err != nil {
		return err
	}
	return f.Sync()
}

// writeZeros durably clears [from, to). It syncs as it goes, so that a commit
// to another file never queues behind much of it.
func writeZeros(f File, from, to int64) error {
	for at := from; at < to; at += int64(len(zeros)) {
		if err := writeSynced(f, zeros[:min(to-at, int64(len(zeros)))], at); err != nil {
			return err
		}
	}
	return nil
}

func wholeSectors(n int64) int64 { return (n + SectorBytes - 1) / SectorBytes * SectorBytes }

// frameBytes is the size of a frame that holds length bytes of entries.
func frameBytes(length int64) int64 { return wholeSectors(frameHeaderBytes + length) }

// blankSectors counts the all-zero sectors of b, which holds whole sectors.
func blankSectors(b []byte) (n uint64) {
	for sector := range slices.Chunk(b, SectorBytes) {
		if bytes.Equal(sector, zeros[:SectorBytes]) {
			n++
		}
	}
	return n
}

func segmentName(number uint64) string { return fmt.Sprintf("%012d%s", number, segmentSuffix) }

func segmentNumber(name string) (uint64, bool) {
	n, err := strconv.ParseUint(strings.TrimSuffix(name, segmentSuffix), 10, 64)
	return n, err == nil && name == segmentName(n)
}
