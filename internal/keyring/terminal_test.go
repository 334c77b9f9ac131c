package keyring

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
)

func TestAnIssuedKeyIsSavedAndReplacesNoOtherFile(t *testing.T) {
	dir := t.TempDir()
	path, dataPath := filepath.Join(dir, "terminal.key"), filepath.Join(dir, "data.key")
	fails := func(what string, err error, cause string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: %v, want %q", what, err, cause)
		}
	}
	ok := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	const name = `désk "7" \ #`
	key := seal.Key{1}.Issue(wire.NewTerminal(name, 5))
	ok(SaveTerminal(path, seal.Key{2}.Issue(wire.NewTerminal(name, 1))))
	ok(SaveTerminal(path, key))
	ok(Create(dataPath))
	other := seal.Key{1}.Issue(wire.NewTerminal("other", 1))
	fails("over another terminal's key", SaveTerminal(path, other), "exists")
	fails("over the data key", SaveTerminal(dataPath, other), "exists")
	_, err := LoadTerminal(dataPath)
	fails("the data key as a terminal's", err, "key of the whole cluster")
	_, err = Load("keys.data", path)
	fails("a terminal's as the data key", err, "is a terminal's key")

	text, err := os.ReadFile(path)
	ok(err)
	for _, saved := range []string{string(text), "\ufeff" + strings.TrimSpace(strings.ReplaceAll(string(text), "\n", "\r\n"))} {
		ok(os.WriteFile(path, []byte(saved), 0o600))
		if got, err := LoadTerminal(path); err != nil || got != key {
			t.Errorf("loaded %+v, %v", got, err)
		}
	}
	ok(os.WriteFile(path, text[:len(text)-10], 0o600))
	_, err = LoadTerminal(path)
	fails("cut short", err, "damaged")
}
