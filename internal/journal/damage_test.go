package journal_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/test/simdisk"
)

const sector = journal.SectorBytes

// filled returns a disk whose log has three segments of five frames, each of
// three sectors, and was not closed.
func filled() (*simdisk.Disk, *journal.Log) {
	disk := simdisk.New(1)
	l := must(disk.OpenLog(small))
	for i := range byte(15) {
		var b journal.Batch
		b.Add(bytes.Repeat([]byte{i + 1}, 1400))
		check(l.Append(b))
	}
	return disk, l
}

const first, middle, last = "000000000001.log", "000000000002.log", "000000000003.log"

func diskWith(files map[string][]byte) *simdisk.Disk {
	disk := simdisk.New(1)
	for name, data := range files {
		disk.Put(name, data)
	}
	return disk
}

// wantDamage opens the disk, and returns the offset that the error names.
func wantDamage(t *testing.T, disk *simdisk.Disk, name string) int64 {
	t.Helper()
	before := disk.Files()
	_, err := disk.OpenLog(small)
	damage, ok := errors.AsType[*journal.DamageError](err)
	if !ok || !strings.HasSuffix(damage.File, name) {
		t.Fatalf("got %v, want damage in %s", err, name)
	}
	if !maps.EqualFunc(before, disk.Files(), bytes.Equal) {
		t.Fatal("Open changed a damaged journal")
	}
	return damage.Offset
}

func TestEveryFlippedBitIsReported(t *testing.T) {
	for seed := range uint64(1500) {
		r, disk := rand.New(rand.NewPCG(seed, 3)), simdisk.New(seed)
		l, c := must(disk.OpenLog(small)), contents{start: 1}
		for range r.IntN(8) {
			var b journal.Batch
			b, c = randomBatch(r, c)
			check(l.Append(b))
		}
		disk.Kill()
		name, offset := disk.Rot()
		if got := wantDamage(t, disk, name); got > offset {
			t.Fatalf("seed %d: offset %d reported for a flip at %d", seed, got, offset)
		}
	}
}

func TestZeroedSectorIsDamageExceptInLastFrame(t *testing.T) {
	disk, _ := filled()
	for name, data := range disk.Files() {
		for at := 0; at < len(data); at += sector {
			files := disk.Files()
			clear(files[name][at : at+sector])
			if name != last || at < len(data)-3*sector {
				wantDamage(t, diskWith(files), name)
			} else if l := must(diskWith(files).OpenLog(small)); len(read(l).entries) != 14 || l.LastStop() != journal.Crashed {
				t.Fatalf("sector at %d: %d entries, %s", at, len(read(l).entries), l.LastStop())
			}
		}
	}
}

func TestCleanStopProtectsLastFrame(t *testing.T) {
	disk := simdisk.New(1)
	l := must(disk.OpenLog(small))
	var b journal.Batch
	b.Add([]byte("paid"))
	check(errors.Join(l.Append(b), l.Close()))
	files := disk.Files()
	clear(files[first][sector : 2*sector])
	if got := wantDamage(t, diskWith(files), first); got != sector {
		t.Fatalf("offset %d", got)
	}
}

func TestLostOrForeignFilesAreDamage(t *testing.T) {
	disk, _ := filled()
	other, _ := filled()
	for _, name := range []string{"manifest", first, middle, last} {
		data := disk.Files()[name]
		for _, replacement := range [][]byte{nil, {}, data[:len(data)-1], data[:len(data)-sector]} {
			d := diskWith(disk.Files())
			d.Put(name, replacement)
			wantDamage(t, d, name)
		}
	}
	d := diskWith(disk.Files())
	d.Put(middle, other.Files()[middle])
	wantDamage(t, d, middle)
	d.Put(middle, disk.Files()[first])
	wantDamage(t, d, middle)
	wantDamage(t, diskWith(map[string][]byte{"manifest": disk.Files()["manifest"]}), first)
}

func TestOldManifestIsDamage(t *testing.T) {
	disk, l := filled()
	old := disk.Files()["manifest"]
	check(l.Close())
	disk.Put("manifest", old)
	wantDamage(t, disk, "000000000004.log")
}

func TestReaderReportsLaterDamage(t *testing.T) {
	disk, l := filled()
	data := disk.Files()[middle]
	data[2*sector]++
	disk.Put(middle, data)
	if _, err := l.NewReader().Read(6); !errors.As(err, new(*journal.DamageError)) {
		t.Fatal(err)
	}
}

// reseal gives an edited header a valid checksum.
func reseal(header []byte) {
	binary.LittleEndian.PutUint32(header, crc32.Checksum(header[4:], crc32.MakeTable(crc32.Castagnoli)))
}

func TestVersions(t *testing.T) {
	disk, l := filled()
	check(l.Close())
	if _, err := disk.OpenLog(journal.Options{Format: "other", Version: 1}); err == nil || !strings.Contains(err.Error(), `holds "test"`) {
		t.Fatalf("another format: %v", err)
	}

	files := disk.Files()
	files["manifest"][20]++
	reseal(files["manifest"])
	if _, err := diskWith(files).OpenLog(small); !errors.Is(err, journal.ErrNewer) {
		t.Fatalf("a newer container: %v", err)
	}

	l = must(disk.OpenLog(journal.Options{Format: "test", Version: 2}))
	var b journal.Batch
	b.Add(nil)
	check(l.Append(b))
	if r := l.NewReader(); must(r.Read(15)).Version != 1 || must(r.Read(16)).Version != 2 {
		t.Fatal("entries do not tell their versions")
	}
	check(l.Close())
	if _, err := disk.OpenLog(small); !errors.Is(err, journal.ErrNewer) {
		t.Fatalf("a newer format: %v", err)
	}
}

// FuzzOpen edits one file. Without a forged checksum, the log must open as a
// prefix of what was written or not at all. With one, it must not panic.
func FuzzOpen(f *testing.F) {
	disk, l := filled()
	want := read(l)
	f.Add(uint8(2), uint16(13*sector), make([]byte, sector), false)
	f.Add(uint8(0), uint16(sector+28), []byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f}, true)
	f.Add(uint8(3), uint16(64), []byte{2}, true)
	f.Fuzz(func(t *testing.T, file uint8, offset uint16, patch []byte, forge bool) {
		files := disk.Files()
		data := files[slices.Sorted(maps.Keys(files))[int(file)%len(files)]]
		at := int(offset) % len(data)
		copy(data[at:], patch)
		at = at / sector * sector
		if forge && at == 0 {
			reseal(data[:sector])
		} else if forge {
			reseal(data[at : at+76])
		}
		l, err := diskWith(files).OpenLog(small)
		if err != nil {
			return
		}
		got := read(l)
		if !forge && (len(got.entries) < 10 || !got.equal(contents{1, want.entries[:len(got.entries)]})) {
			t.Fatalf("opened with %d entries, not those written", len(got.entries))
		}
		check(l.Close())
	})
}
