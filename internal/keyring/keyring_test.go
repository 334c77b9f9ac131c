package keyring

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/understudy-ha/understudy/internal/seal"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(t *testing.T) (string, seal.Keyring) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "data.key")
	must(t, Create(path))
	return path, load(t, path)
}

func load(t *testing.T, path string) seal.Keyring {
	t.Helper()
	ring, err := Load("keys.data", path)
	must(t, err)
	return ring
}

func wantMode(t *testing.T, path string, want fs.FileMode) {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	if info.Mode() != want {
		t.Errorf("mode %v, want %v", info.Mode(), want)
	}
}

func TestCreateIsPrivateAndNeverOverwrites(t *testing.T) {
	path, ring := create(t)
	wantMode(t, path, 0o600)
	if err := Create(path); !errors.Is(err, fs.ErrExist) || !load(t, path).Equal(ring) {
		t.Errorf("a second Create gave %v", err)
	}
	if entries, _ := os.ReadDir(filepath.Dir(path)); len(entries) != 1 {
		t.Errorf("left behind: %v", entries)
	}
}

func TestRotation(t *testing.T) {
	path, first := create(t)
	must(t, os.Chmod(path, 0o640))
	step := func(step Step) seal.Keyring {
		for _, wrong := range []Step{(step + 1) % 3, (step + 2) % 3} {
			if _, err := Rotate(wrong, path); err == nil {
				t.Fatalf("step %d was taken in place of %d", wrong, step)
			}
		}
		_, err := Rotate(step, path)
		must(t, err)
		return load(t, path)
	}
	added := step(Add)
	if added.Send != first.Send || len(added.Accept) != 1 || added.Accept[0] == first.Send {
		t.Fatal("add must keep sending with the old key and accept a fresh one")
	}
	if !step(Use).Equal(seal.Keyring{Send: added.Accept[0], Accept: []seal.Key{first.Send}}) {
		t.Error("use must send with the new key and accept the old")
	}
	if !step(Retire).Equal(seal.Keyring{Send: added.Accept[0]}) {
		t.Error("retire must leave the new key alone")
	}
	wantMode(t, path, 0o640)
}

func TestRotateChangesAllOrNone(t *testing.T) {
	behind, before := create(t)
	ahead, _ := create(t)
	_, err := Rotate(Add, ahead)
	must(t, err)
	if _, err := Rotate(Add, behind, ahead); err == nil || !load(t, behind).Equal(before) {
		t.Errorf("got %v, want a refusal that changes nothing", err)
	}
}

func TestBadFilesNameTheCureAndQuoteNothing(t *testing.T) {
	key := strings.Repeat("ab", 32)
	good := "version = 1\ncurrent = \"" + key + "\"\n"
	for _, c := range []struct {
		text string
		mode fs.FileMode
		cure string
	}{
		{good, 0o644, "chmod 600"},
		{good, 0o660, "chmod 600"},
		{"", 0o600, "copy it again"},
		{good[:40], 0o600, "copy it again"},
		{good + "Current = \"" + strings.Repeat("cd", 32) + "\"", 0o600, "copy it again"},
		{good + "nxet = \"" + key + "\"", 0o600, "copy it again"},
		{strings.Join(strings.Split(good, ""), "\x00"), 0o600, "save it as UTF-8"},
		{strings.Replace(good, "ab", "", 1), 0o600, "copy it again"},
		{strings.ReplaceAll(good, `"`, ""), 0o600, "copy it again"},
		{strings.Replace(good, "1", "2", 1), 0o600, "upgrade"},
	} {
		path := filepath.Join(t.TempDir(), "key")
		must(t, os.WriteFile(path, []byte(c.text), 0o600))
		must(t, os.Chmod(path, c.mode))
		_, err := Load("keys.data", path)
		if err == nil || !strings.HasPrefix(err.Error(), "keys.data: ") || !strings.Contains(err.Error(), c.cure) || strings.Contains(err.Error(), "abab") {
			t.Errorf("%q, mode %v: got %v, want %q", c.text, c.mode, err, c.cure)
		}
	}
	if _, err := Load("keys.data", filepath.Join(t.TempDir(), "key")); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "copy the key") {
		t.Errorf("a missing file gave %v", err)
	}
}

func TestReloadedCredentialWins(t *testing.T) {
	credential, atStart := create(t)
	fresh, afterReload := create(t)
	plain, own := create(t)
	t.Setenv("CREDENTIALS_DIRECTORY", filepath.Dir(credential))
	t.Setenv("UNDERSTUDY_RELOADED_CREDENTIALS", filepath.Dir(fresh))
	if !load(t, credential).Equal(afterReload) {
		t.Error("the reloaded copy was ignored")
	}
	if !load(t, plain).Equal(own) {
		t.Error("a file that is no credential was replaced")
	}
	must(t, os.Remove(fresh))
	if !load(t, credential).Equal(atStart) {
		t.Error("before any reload the credential must be used")
	}
}
