// Package backup copies a quorum's state from one node's directory into a file, and from
// that file into an empty directory. It needs neither the node nor the user's service.
//
// # The file
//
// A backup is "understudy backup" and a line feed, the version u16 (1), records, and a SHA-256
// of all that. A record is a type u8, a length u32 and data. These are the types, in the
// notation of docs/protocol.md.
//
//	1 setting  an entry of the settings' journal
//	2 log      a record of the quorum's log: its snapshot, each later entry, and a hard state
//	3 image    the next part of the file in "snapshots", if there is one
//	4 info     the log's version, the settings' version, that file's index and size, and
//	           Unix seconds var×5, backend u8, incarnation, last entry, backlog and
//	           dead letters var×4
//
// The info comes last. The format.go of package quorum specifies the log's records.
package backup

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"
	"math"
	"os"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/quorum"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/snapfile"
	"github.com/understudy-ha/understudy/internal/wire"
)

// Every version starts with the magic and its number, and ends with a SHA-256 of all else.
const (
	magic       = "understudy backup\n"
	version     = 1
	headerBytes = int64(len(magic) + 2)

	// chunkBytes is how much is read, written or synced at a time. A node's log may share
	// the disk, and its next sync would wait behind more.
	chunkBytes = 1 << 20
)

// A record is one of these bytes, a length and data.
type recordKind uint8

const (
	recordSetting recordKind = iota + 1 // It is an entry of the settings' journal.
	recordLog                           // It is an entry of the quorum's journal.
	recordImage                         // It is the next part of the replica's snapshot.
	recordInfo                          // It comes last.

	recordHeadBytes = 1 + 4
)

var (
	errDamaged = errors.New("it is damaged or cut short: use another copy")
	errNewer   = errors.New("a later release wrote it: restore it with that release")
)

// Info describes a backup.
type Info struct {
	quorum.Summary
	Taken time.Time
	image snapfile.Info
}

func (i *Info) appendTo(b []byte) []byte {
	b = wire.AppendUvarint(wire.AppendUvarint(b, quorum.JournalOptions.Version), settings.JournalOptions().Version)
	b = wire.AppendUvarint(wire.AppendUvarint(b, i.image.Index), i.image.Size)
	return i.AppendTo(wire.AppendUvarint(b, i.Taken.Unix()))
}

func (i *Info) decode(data []byte) error {
	r := wire.Read(data)
	logVersion, settingsVersion := r.Uvarint(), r.Uvarint()
	if logVersion > uint64(quorum.JournalOptions.Version) || settingsVersion > uint64(settings.JournalOptions().Version) {
		return errNewer
	}
	i.image = snapfile.Info{Index: r.Uvarint(), Size: int64(r.UpTo(math.MaxInt))}
	i.Taken, i.Summary = time.Unix(int64(r.Uvarint()), 0), quorum.ReadSummary(&r)
	if !r.OK() {
		return errDamaged
	}
	return nil
}

// A writer writes a backup's file.
type writer struct {
	out *bufio.Writer
	sum hash.Hash
}

type syncedFile struct{ file *os.File }

func (f syncedFile) Write(b []byte) (int, error) {
	n, err := f.file.Write(b)
	if err != nil {
		return n, err
	}
	return n, f.file.Sync()
}

func newWriter(file *os.File) *writer {
	w := &writer{out: bufio.NewWriterSize(syncedFile{file}, chunkBytes), sum: sha256.New()}
	_ = w.write(binary.BigEndian.AppendUint16([]byte(magic), version)) // The next write repeats any error.
	return w
}

func (w *writer) write(b []byte) error {
	w.sum.Write(b)
	_, err := w.out.Write(b)
	return err
}

func (w *writer) record(ctx context.Context, kind recordKind, data []byte) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	_ = w.write(binary.BigEndian.AppendUint32([]byte{byte(kind)}, uint32(len(data)))) // The next write repeats any error.
	return w.write(data)
}

func (w *writer) finish() error {
	_, _ = w.out.Write(w.sum.Sum(nil)) // Flush repeats any error.
	return w.out.Flush()
}

// A File is a backup that has been found to be whole.
type File struct {
	Info
	file *os.File
	end  int64 // The records end here.
}

// Open checks all of a backup.
func Open(ctx context.Context, path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &File{file: file}
	if err := f.check(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), file.Close())
	}
	return f, nil
}

// Close releases the file.
func (f *File) Close() error { return f.file.Close() }

func (f *File) check(ctx context.Context) error {
	stat, err := f.file.Stat()
	if err != nil {
		return err
	}
	if !stat.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	head := make([]byte, headerBytes)
	if _, err := f.file.ReadAt(head, 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if !bytes.HasPrefix(head, []byte(magic)) {
		return errors.New("it is not a file that `understudy backup` wrote")
	}
	f.end = stat.Size() - sha256.Size
	if f.end < headerBytes {
		return errDamaged
	}
	sum, want := sha256.New(), make([]byte, sha256.Size)
	_, sumErr := io.CopyBuffer(sum, io.NewSectionReader(f.file, 0, f.end), make([]byte, chunkBytes))
	_, wantErr := f.file.ReadAt(want, f.end)
	switch err := errors.Join(sumErr, wantErr); {
	case err != nil:
		return err
	case !bytes.Equal(sum.Sum(nil), want):
		return errDamaged
	case binary.BigEndian.Uint16(head[len(magic):]) > version:
		return errNewer
	}
	info := []byte{}
	if err := f.each(ctx, recordInfo, func(data []byte) error { info = data; return nil }); err != nil {
		return err
	}
	return f.decode(info)
}

// each passes do the records of one kind, in order. Each is valid until the next.
func (f *File) each(ctx context.Context, kind recordKind, do func(data []byte) error) error {
	in := bufio.NewReaderSize(io.NewSectionReader(f.file, headerBytes, f.end-headerBytes), chunkBytes)
	var head [recordHeadBytes]byte
	var data bytes.Buffer
	for ctx.Err() == nil {
		_, err := io.ReadFull(in, head[:])
		size := int64(binary.BigEndian.Uint32(head[1:]))
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case recordKind(head[0]) != kind:
			_, err = in.Discard(int(size))
		default:
			data.Reset()
			_, err = io.CopyN(&data, in, size)
			if err == nil {
				err = do(data.Bytes())
			}
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}
