package keyring

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"

	"github.com/BurntSushi/toml"

	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/textfile"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A Source gives a process its keys. A test cluster has one without files.
type Source interface {
	Load(setting, path string) (seal.Keyring, error)
	LoadTerminal(path string) (seal.TerminalKey, error)
}

// Files is the source that reads key files.
type Files struct{}

// Load implements Source.
func (Files) Load(setting, path string) (seal.Keyring, error) { return Load(setting, path) }

// LoadTerminal implements Source.
func (Files) LoadTerminal(path string) (seal.TerminalKey, error) { return LoadTerminal(path) }

// terminalFile is the file of a key that was issued to a terminal.
type terminalFile struct {
	Version    int             `toml:"version"`
	Terminal   string          `toml:"terminal"`
	Generation wire.Generation `toml:"generation"`
	DataKey    string          `toml:"data_key_id"`
	Key        *secret         `toml:"key"`
}

// LoadTerminal reads an issued key. Its errors never quote the file's contents.
func LoadTerminal(path string) (seal.TerminalKey, error) {
	key, err := readTerminal(path)
	if err != nil {
		return key, fmt.Errorf("keys.terminal: %w", err)
	}
	return key, nil
}

func readTerminal(path string) (key seal.TerminalKey, err error) {
	text, err := textfile.ReadPrivate(path)
	if errors.Is(err, fs.ErrNotExist) {
		return key, fmt.Errorf("%w: get one from `understudy keys issue NAME --out FILE`, on a host with the data key", err)
	}
	if err != nil {
		return key, explain(path, err)
	}
	var f terminalFile
	meta, err := toml.Decode(string(text), &f)
	from, idErr := strconv.ParseUint(f.DataKey, 16, 32)
	switch {
	case f.Version > formatVersion:
		return key, tooNew(path, f.Version)
	case meta.IsDefined("current"):
		return key, fmt.Errorf("%s is a key of the whole cluster, not a terminal's: get one from `understudy keys issue NAME --out FILE`", path)
	case err != nil || idErr != nil || f.Version != formatVersion || f.Key == nil || f.Generation == 0 ||
		wire.CheckName(f.Terminal) != nil || hasStrayKeys(meta):
		return key, fmt.Errorf("%s is damaged or is not a key file: issue it again", path)
	}
	return seal.TerminalKey{Terminal: wire.NewTerminal(f.Terminal, f.Generation), Key: seal.Key(*f.Key), From: seal.KeyID(from)}, nil
}

// SaveTerminal writes an issued key, with mode 0600. It replaces an earlier key for
// the same name, whose owner, group and mode it keeps, and no other file.
func SaveTerminal(path string, key seal.TerminalKey) error {
	c := contents{
		comment: "The key of one Understudy terminal. Keep it secret, and end it with `understudy keys revoke`.",
		fields:  terminalFile{formatVersion, key.Name, key.Generation, fmt.Sprintf("%08x", key.From), (*secret)(&key.Key)},
	}
	switch old, err := readTerminal(path); {
	case errors.Is(err, fs.ErrNotExist):
		return c.create(path)
	case err != nil || old.Name != key.Name:
		return fmt.Errorf("%s exists, and is no key that was issued for %q: name another file, or remove it", path, key.Name)
	}
	return c.replace(path)
}
