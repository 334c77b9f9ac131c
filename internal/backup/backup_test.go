package backup

import (
	"crypto/sha256"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/machine/quorum"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sample returns the bytes of a small backup.
func sample(t *testing.T) []byte {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "backup"))
	must(t, err)
	w := newWriter(file)
	must(t, errors.Join(w.record(t.Context(), recordLog, []byte("an entry")), w.record(t.Context(), recordInfo, new(Info).appendTo(nil)), w.finish(), file.Close()))
	content, err := os.ReadFile(file.Name())
	must(t, err)
	return content
}

func open(t *testing.T, content []byte) (*File, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "backup")
	must(t, os.WriteFile(path, content, 0o600))
	f, err := Open(t.Context(), path)
	if err == nil {
		t.Cleanup(func() { must(t, f.Close()) })
	}
	return f, err
}

func TestAnyDamageIsRefused(t *testing.T) {
	whole := sample(t)
	_, err := open(t, whole)
	must(t, err)
	for i := range whole {
		flipped := slices.Clone(whole)
		flipped[i] ^= 0x10
		for _, content := range [][]byte{whole[:i], flipped, append(slices.Clone(whole), whole[i:]...)} {
			if _, err := open(t, content); err == nil || i >= len(magic) && !errors.Is(err, errDamaged) {
				t.Fatalf("a change at %d: %v", i, err)
			}
		}
	}
}

func TestALaterVersionIsRefused(t *testing.T) {
	whole := sample(t)
	body := whole[:len(whole)-sha256.Size]
	logVersion := len(body) - len(new(Info).appendTo(nil))
	for _, at := range []int{len(magic) + 1, logVersion, logVersion + 1} {
		later := slices.Clone(body)
		later[at]++
		sum := sha256.Sum256(later)
		if _, err := open(t, append(later, sum[:]...)); !errors.Is(err, errNewer) {
			t.Errorf("a higher version at %d: %v", at, err)
		}
	}
}

func TestRestoreNeedsItsOwnKindAndAnEmptyDirectory(t *testing.T) {
	f, err := open(t, sample(t))
	must(t, err)
	must(t, f.Fits(config.Upstream{}))
	if err := f.Fits(config.Upstream{Service: true}); err == nil {
		t.Error("an upstream's backup fits a service")
	}
	state := t.TempDir()
	must(t, os.Mkdir(filepath.Join(state, "lost+found"), 0o700))
	must(t, f.Restore(t.Context(), state))
	if err := f.Restore(t.Context(), state); err == nil || !strings.Contains(err.Error(), "not empty") {
		t.Errorf("a second restore: %v", err)
	}
}

func TestAMissingDirectoryIsNamed(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "missing")
	if _, err := Take(t.Context(), t.TempDir(), filepath.Join(dir, "file"), quorum.Commit{}); err == nil || !strings.Contains(err.Error(), dir+": no such") {
		t.Errorf("the error is %v", err)
	}
}

func TestAFailedBackupLeavesTheFileAlone(t *testing.T) {
	for _, content := range []string{"a key", string(sample(t))} {
		dir := t.TempDir()
		path := filepath.Join(dir, "file")
		must(t, os.WriteFile(path, []byte(content), 0o600))
		_, err := Take(t.Context(), t.TempDir(), path, quorum.Commit{})
		if err == nil || strings.Contains(err.Error(), "is not a backup") != (content == "a key") {
			t.Errorf("over %q: %v", content, err)
		}
		left, readErr := os.ReadFile(path)
		entries, listErr := os.ReadDir(dir)
		must(t, errors.Join(readErr, listErr))
		if string(left) != content || len(entries) != 1 {
			t.Errorf("the file has %q, among %d", left, len(entries))
		}
	}
}
