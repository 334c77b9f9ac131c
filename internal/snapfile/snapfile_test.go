package snapfile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/understudy-ha/understudy/internal/test/simdisk"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, disk *simdisk.Disk) *Store {
	t.Helper()
	dir, err := disk.Open()
	check(t, err)
	return New(dir)
}

func content(index uint64) []byte { return bytes.Repeat([]byte{byte(index)}, 3000+int(index)) }

func save(s *Store, index uint64) (Info, error) {
	return s.Save(index, func(w io.Writer) error {
		_, err := w.Write(content(index))
		return err
	})
}

func saved(t *testing.T, disk *simdisk.Disk, index uint64) (*Store, Info) {
	t.Helper()
	s := open(t, disk)
	i, err := save(s, index)
	check(t, err)
	return s, i
}

func load(s *Store, i Info) (data []byte, _ error) {
	err := s.Load(i, func(r *bufio.Reader) (err error) {
		data, err = io.ReadAll(r)
		return err
	})
	return data, err
}

// newest returns the index of the newest snapshot, which must be whole.
func newest(t *testing.T, s *Store) uint64 {
	t.Helper()
	i, err := s.Newest()
	check(t, err)
	data, err := load(s, i)
	check(t, err)
	if !bytes.Equal(data, content(i.Index)) {
		t.Fatalf("snapshot %d has other content", i.Index)
	}
	return i.Index
}

func copyTo(to, from *Store, i Info) error {
	const partBytes = 1000
	for offset := int64(0); offset < i.Size; offset += partBytes {
		part, err := from.ReadPart(i, offset, partBytes)
		if err == nil {
			err = to.Receive(i, offset, part)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func TestAFaultAtAnyStepLeavesTheOldSnapshotOrTheNew(t *testing.T) {
	lender, lent := saved(t, simdisk.New(0), 2)
	for name, replace := range map[string]func(*Store) error{
		"saved":    func(s *Store) error { _, err := save(s, 2); return err },
		"received": func(s *Store) error { return copyTo(s, lender, lent) },
	} {
		for _, fault := range []simdisk.Fault{simdisk.PowerCut, simdisk.Kill, simdisk.IOError} {
			const steps, seeds = 16, 20
			failed := 0
			for n := range steps * seeds {
				disk := simdisk.New(uint64(n))
				s, old := saved(t, disk, 1)
				disk.Inject(fault, n%steps)
				err := replace(s)
				disk.Inject(0, 0)
				if err != nil {
					failed++
				}
				if _, loadErr := load(s, old); err != nil && fault == simdisk.IOError && loadErr != nil {
					t.Fatalf("%s, step %d: it gave %v, and the old snapshot %v", name, n%steps, err, loadErr)
				}
				disk.Crash()
				s = open(t, disk)
				if newest(t, s) != 2 && err == nil {
					t.Fatalf("%s, fault %d at step %d: it succeeded, and did not last", name, fault, n%steps)
				}
				check(t, replace(s))
				if files := slices.Collect(maps.Keys(disk.Files())); newest(t, s) != 2 || len(files) != 1 {
					t.Fatalf("%s, fault %d at step %d: another try left %q", name, fault, n%steps, files)
				}
			}
			if failed == 0 || failed == steps*seeds {
				t.Errorf("%s, fault %d: %d tries failed, so the steps do not span the work", name, fault, failed)
			}
		}
	}
}

// A node drops its log up to the newest snapshot, even one that a killed process had not finished storing.
func TestTheNewestSnapshotOutlastsAPowerCut(t *testing.T) {
	const steps, seeds = 16, 20
	for n := range steps * seeds {
		disk := simdisk.New(uint64(n))
		s, _ := saved(t, disk, 1)
		disk.Inject(simdisk.Kill, n%steps)
		_, _ = save(s, 2)
		disk.Inject(0, 0)
		disk.Kill()
		found := newest(t, open(t, disk))
		disk.Crash()
		if left := newest(t, open(t, disk)); left < found {
			t.Fatalf("killed at step %d: snapshot %d was found, and a power cut left %d", n%steps, found, left)
		}
	}
}

func TestDamageIsNoticedBeforeAnythingIsRead(t *testing.T) {
	disk := simdisk.New(0)
	s, i := saved(t, disk, 1)
	whole := disk.Files()[i.name()]
	refused := func(file []byte) {
		t.Helper()
		disk.Put(i.name(), file)
		found, err := s.Newest()
		check(t, err)
		if data, err := load(s, found); !errors.Is(err, ErrDamaged) || data != nil || !strings.Contains(err.Error(), i.name()) {
			t.Fatalf("%d bytes were read, with the error %v", len(data), err)
		}
	}
	for at := 0; at < len(whole); at += min(at/40+1, max(len(whole)-trailerBytes-at, 1)) {
		flipped := slices.Clone(whole)
		flipped[at] ^= 1 << (at % 8)
		refused(flipped)
		refused(whole[:at])
	}
	refused(append(slices.Clone(whole), 0))
	i.Index++ // It has been given another entry's name.
	refused(whole)
}

func TestADamagedCopyReplacesNothing(t *testing.T) {
	theirs := simdisk.New(0)
	lender, lent := saved(t, theirs, 2)
	file := theirs.Files()[lent.name()]
	file[len(file)/2]++
	theirs.Put(lent.name(), file)
	ours := simdisk.New(0)
	s, _ := saved(t, ours, 1)
	if err := copyTo(s, lender, lent); !errors.Is(err, ErrDamaged) || newest(t, s) != 1 || len(ours.Files()) != 1 {
		t.Errorf("it gave %v, and left %d files", err, len(ours.Files()))
	}
}

func TestALaterVersionIsNamed(t *testing.T) {
	disk := simdisk.New(0)
	s, i := saved(t, disk, 1)
	file := disk.Files()[i.name()][:i.Size-trailerBytes]
	binary.BigEndian.PutUint16(file[len(magic):], version+1)
	disk.Put(i.name(), binary.BigEndian.AppendUint32(file, crc32.Checksum(file, castagnoli)))
	if _, err := load(s, i); err == nil || errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "a later release") {
		t.Errorf("it gave %v", err)
	}
}

func TestASaveThatFailsOrIsStoppedLeavesNothingBehind(t *testing.T) {
	disk := simdisk.New(0)
	s, _ := saved(t, disk, 1)
	broken := errors.New("broken")
	if _, err := s.Save(2, func(io.Writer) error { return broken }); !errors.Is(err, broken) || newest(t, s) != 1 {
		t.Errorf("a failed save gave %v", err)
	}
	s.Stop()
	if _, err := save(s, 3); !errors.Is(err, errStopped) || len(disk.Files()) != 1 {
		t.Errorf("a stopped save gave %v, and left %d files", err, len(disk.Files()))
	}
}
