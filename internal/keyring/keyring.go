// Package keyring keeps the cluster's keys and terminals' keys in files, and rotates the former.
package keyring

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/BurntSushi/toml"
	"github.com/google/renameio/v2"

	"github.com/understudy-ha/understudy/internal/durable"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/textfile"
)

const formatVersion = 1

// file is a key file. Next and Previous are accepted but not sent with, and at
// most one of them is set: which one tells how far a rotation has come.
type file struct {
	Version  int     `toml:"version"`
	Current  *secret `toml:"current"`
	Next     *secret `toml:"next"`
	Previous *secret `toml:"previous"`
}

type secret seal.Key

func newSecret() *secret {
	var s secret
	_, _ = rand.Read(s[:]) // It never fails.
	return &s
}

func (s *secret) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, s[:]), nil }

func (s *secret) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(s)) {
		return hex.ErrLength
	}
	_, err := hex.Decode(s[:], text)
	return err
}

func (f *file) keyring() seal.Keyring {
	ring := seal.Keyring{Send: seal.Key(*f.Current), Switched: f.Previous != nil}
	for _, s := range []*secret{f.Next, f.Previous} {
		if s != nil {
			ring.Accept = append(ring.Accept, seal.Key(*s))
		}
	}
	return ring
}

// Load reads the key file at path. Errors begin with setting, the configuration
// key that names the file, and never quote the file's contents.
func Load(setting, path string) (seal.Keyring, error) {
	f, err := read(path)
	if err != nil {
		return seal.Keyring{}, fmt.Errorf("%s: %w", setting, err)
	}
	return f.keyring(), nil
}

func read(path string) (*file, error) {
	text, err := textfile.ReadPrivate(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: run this on a host that holds the key, or copy the key from the host where `understudy init` ran", err)
	}
	if err != nil {
		return nil, explain(path, err)
	}
	var f file
	meta, err := toml.Decode(string(text), &f)
	if f.Version > formatVersion {
		return nil, tooNew(path, f.Version)
	}
	if meta.IsDefined("terminal") {
		return nil, fmt.Errorf("%s is a terminal's key: it belongs in terminal.key, or wherever keys.terminal says", path)
	}
	// The parser's own message is withheld, as it may quote a key.
	if err != nil || f.Version != formatVersion || f.Current == nil || hasStrayKeys(meta) {
		return nil, fmt.Errorf("%s is damaged or is not a key file: copy it again from another host", path)
	}
	return &f, nil
}

// explain adds the cure to an error in reading a key file.
func explain(path string, err error) error {
	switch {
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w: run as the key's owner, or give it mode 0640 and a group that this user is in", err)
	case errors.Is(err, syscall.EISDIR):
		return fmt.Errorf("%s is a directory: name the key file", path)
	}
	return err
}

func tooNew(path string, version int) error {
	return fmt.Errorf("%s has version %d and this release reads version %d: upgrade understudy on this host", path, version, formatVersion)
}

// hasStrayKeys reports whether a line would be ignored: its key is unknown, or
// differs only in case from another's.
func hasStrayKeys(meta toml.MetaData) bool {
	distinct := map[string]bool{}
	for _, key := range meta.Keys() {
		distinct[strings.ToLower(key.String())] = true
	}
	return len(meta.Undecoded()) > 0 || len(distinct) < len(meta.Keys())
}

// Create writes a file with one fresh key, mode 0600. It never overwrites.
func Create(path string) error {
	f := file{Version: formatVersion, Current: newSecret()}
	return f.contents().create(path)
}

// contents is what a key file of either kind is written from.
type contents struct {
	comment string
	fields  any // The TOML encoder takes any struct.
}

func (f *file) contents() contents {
	return contents{"An Understudy key. Keep it secret, and change it with `understudy keys`.", f}
}

func (c contents) create(path string) error {
	return c.write(path, func(p *renameio.PendingFile) error {
		if err := p.Sync(); err != nil {
			return err
		}
		return os.Link(p.Name(), path) // Unlike a rename, this fails if path exists.
	})
}

// replace swaps the file in one step, keeping its owner, group and mode, so that
// a rotation by root does not lock a service out.
func (c contents) replace(path string) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	return c.write(path, func(p *renameio.PendingFile) error {
		if owner, ok := info.Sys().(*syscall.Stat_t); ok {
			if err := p.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
				return err
			}
		}
		if err := p.Chmod(info.Mode().Perm()); err != nil {
			return err
		}
		return p.CloseAtomicallyReplace()
	})
}

// write fills a private file beside path, which commit must sync and put in place.
// It returns once the change would outlast a power cut.
func (c contents) write(path string, commit func(*renameio.PendingFile) error) error {
	p, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = p.Cleanup() }() // Nothing more can be done about a stray temporary file.
	var text strings.Builder
	text.WriteString("# " + c.comment + "\n")
	if err := toml.NewEncoder(&text).Encode(c.fields); err != nil {
		return err
	}
	if _, err := p.WriteString(text.String()); err != nil {
		return err
	}
	if err := commit(p); err != nil {
		return err
	}
	// The temporary name goes first, so that a crash cannot bring back a copy of the key.
	return errors.Join(p.Cleanup(), durable.SyncDir(filepath.Dir(path)))
}
