package journal

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
)

// Options say whose journal it is.
type Options struct {
	// Format names what the entries are, in at most 32 bytes.
	Format string
	// Version is the version of the entries that this release writes. A journal
	// of a lower one is raised to it, and [Entry.Version] tells old from new.
	Version uint16
	// SegmentBytes caps the size of a segment; the default is 16 MiB. Segments
	// start at 64 KiB and double. A larger batch gets a segment of its size.
	SegmentBytes int64
}

const (
	firstSegmentBytes   = 64 << 10
	defaultSegmentBytes = 16 << 20
)

// A Stop is how the previous run ended.
type Stop string

// These are the ways in which a run ends.
const (
	Fresh   Stop = "fresh"   // There was no earlier run.
	Clean   Stop = "clean"   // It called Close, so every batch that it submitted is present.
	Crashed Stop = "crashed" // Batches that were not reported durable may be absent.
)

// Open checks the whole journal in dir, or creates one. The Log owns dir from
// then on; if Open fails, dir is closed.
func Open(dir Dir, opts Options) (*Log, error) { return open(dir, opts, (*Log).open) }

// OpenToRead is [Open] for a disk that cannot be written. The Log must not be
// appended to, and ends with [Log.Abandon]. A directory with no journal reads as empty.
func OpenToRead(dir Dir, opts Options) (*Log, error) { return open(dir, opts, (*Log).openToRead) }

func open(dir Dir, opts Options, prepare func(*Log) error) (*Log, error) {
	opts.SegmentBytes = wholeSectors(cmp.Or(opts.SegmentBytes, defaultSegmentBytes))
	l := &Log{dir: dir, opts: opts, start: 1, next: 1, lastStop: Fresh}
	if err := prepare(l); err != nil {
		return nil, errors.Join(l.fail(err), l.Abandon())
	}
	return l, nil
}

func (l *Log) open() error {
	if len(l.opts.Format) > maxFormatName {
		return fmt.Errorf("the format name %q is over %d bytes", l.opts.Format, maxFormatName)
	}
	names, err := l.dir.List()
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(names, isJournalFile) {
		if err := l.create(slices.Contains(names, manifestDraft)); err != nil {
			return err
		}
	}
	leftovers, err := l.check(names)
	if err != nil {
		return err
	}
	return l.resume(leftovers)
}

func (l *Log) openToRead() error {
	names, err := l.dir.List()
	if err == nil && slices.ContainsFunc(names, isJournalFile) {
		_, err = l.check(names)
	}
	return err
}

// check reads the whole journal, and writes nothing.
func (l *Log) check(names []string) (leftovers []string, err error) {
	if err := l.loadManifest(); err != nil {
		return nil, err
	}
	leftovers, err = l.leftovers(names)
	if err != nil {
		return nil, err
	}
	return leftovers, l.scan()
}

func isJournalFile(name string) bool {
	_, isSegment := segmentNumber(name)
	return isSegment || name == manifestName
}

// create writes the first manifest. It precedes every segment, so segments
// without a manifest are damage.
func (l *Log) create(hasDraft bool) error {
	if hasDraft {
		if err := l.dir.Remove(manifestDraft); err != nil {
			return err
		}
	}
	m := manifest{Container: containerVersion, Version: l.opts.Version, Journal: rand.Uint64(), First: 1}
	copy(m.Magic[:], magic)
	copy(m.Format[:], l.opts.Format)
	f, err := l.dir.Create(manifestDraft)
	if err != nil {
		return err
	}
	if err := errors.Join(writeHeader(f, &m), f.Close()); err != nil {
		return err
	}
	return l.dir.Rename(manifestDraft, manifestName)
}

func (l *Log) loadManifest() error {
	src, err := openSource(l.dir, manifestName)
	if err != nil {
		return err
	}
	l.manifestFile = src.File
	m := &l.manifest
	if err := readHeader(src, m); err != nil {
		return err
	}
	switch format := string(bytes.TrimRight(m.Format[:], "\x00")); {
	case string(m.Magic[:]) != magic:
		return src.damage(0, "the file is not a journal's manifest")
	case m.Container > containerVersion:
		return fmt.Errorf("container version %d, where this release reads up to %d: %w", m.Container, containerVersion, ErrNewer)
	case format != l.opts.Format:
		return fmt.Errorf("holds %q entries, not %q: give each service a state directory of its own", format, l.opts.Format)
	case m.Version > l.opts.Version:
		return fmt.Errorf("%s version %d, where this release reads up to %d: %w", format, m.Version, l.opts.Version, ErrNewer)
	case m.First == 0 || m.First > max(m.Last, 1):
		return src.damage(0, "the manifest names no segment")
	}
	return nil
}

// leftovers picks the segments that a crash left outside the manifest: dropped
// and not yet deleted, or made and not yet used.
func (l *Log) leftovers(names []string) ([]string, error) {
	var found []string
	for _, name := range names {
		n, ok := segmentNumber(name)
		if !ok || (n >= l.manifest.First && n <= l.manifest.Last) {
			continue
		}
		if n > l.manifest.Last {
			if err := l.checkUnused(name); err != nil {
				return nil, err
			}
		}
		found = append(found, name)
	}
	return found, nil
}

func (l *Log) checkUnused(name string) (err error) {
	src, err := openSource(l.dir, name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, src.Close()) }()
	size, err := src.Size()
	if err != nil || size < 2*SectorBytes {
		return err
	}
	var sector [SectorBytes]byte
	if err := src.read(sector[:], SectorBytes); err != nil {
		return err
	}
	if getHeader(sector[:frameHeaderBytes], new(frameHeader)) {
		return src.damage(SectorBytes, "the segment is in use, yet the manifest does not list it")
	}
	return nil
}

// resume makes the checked journal ready for appending. What was read may have
// come from the page cache alone, after a kill or a failed sync, so whatever
// could be in that state is written again before anything builds on it.
func (l *Log) resume(leftovers []string) error {
	l.manifest.Version = l.opts.Version
	if err := writeHeader(l.manifestFile, &l.manifest); err != nil {
		return err
	}
	if err := errors.Join(l.remove(leftovers), l.dir.Sync()); err != nil {
		return err
	}
	if l.lastStop == Fresh {
		return l.roll(0)
	}
	seg := l.tail()
	if seg.end > SectorBytes {
		if err := l.frame.loadSynced(l.tailFile, &seg.segmentHeader, l.lastFrame); err != nil {
			return err
		}
		if err := writeSynced(l.tailFile, l.frame.raw, l.lastFrame); err != nil {
			return err
		}
	}
	if l.lastStop == Clean {
		return l.commit(nil, false) // This frame keeps a crash of this run from being taken for that stop.
	}
	return writeZeros(l.tailFile, seg.end, seg.Size)
}
