package journal

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Sync skips the timestamps, which would cost a second write per commit.
// Other systems use the Sync of os.File.
func (f osFile) Sync() error {
	for {
		switch err := syscall.Fdatasync(int(f.Fd())); {
		case err == nil:
			return nil
		case !errors.Is(err, syscall.EINTR):
			return &fs.PathError{Op: "fdatasync", Path: f.Name(), Err: err}
		}
	}
}

// A directFile writes whole sectors past the page cache. Each write is synced at once and
// seldom read again, so the cache would only cost a copy, and pages to find and write back.
type directFile struct {
	osFile
	direct                 *os.File
	memoryAlign, diskAlign uint64
}

// forWriting uses direct writes where the kernel says that the file system has them.
func forWriting(f *os.File) File {
	var info unix.Statx_t
	err := unix.Statx(int(f.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_DIOALIGN, &info)
	if err != nil || info.Mask&unix.STATX_DIOALIGN == 0 || info.Dio_offset_align == 0 || info.Dio_offset_align > SectorBytes {
		return osFile{f}
	}
	direct, err := os.OpenFile(f.Name(), os.O_WRONLY|unix.O_DIRECT, 0)
	if err != nil {
		return osFile{f}
	}
	return directFile{osFile{f}, direct, uint64(info.Dio_mem_align), uint64(info.Dio_offset_align)}
}

func (f directFile) WriteAt(b []byte, offset int64) (int, error) {
	address := uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b))))
	if address%f.memoryAlign == 0 && (uint64(offset)|uint64(len(b)))%f.diskAlign == 0 {
		return f.direct.WriteAt(b, offset)
	}
	return f.osFile.WriteAt(b, offset)
}

func (f directFile) Close() error { return errors.Join(f.direct.Close(), f.osFile.Close()) }
