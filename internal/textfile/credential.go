package textfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	// CredentialPrefix keeps our systemd credentials apart from a program's others.
	CredentialPrefix = "understudy-"
	// LoadedVariable names the directory to which systemd copies credentials, which it
	// does only when a unit starts.
	LoadedVariable = "CREDENTIALS_DIRECTORY"
	// ReloadedVariable names the directory in which a unit's reload puts fresh copies.
	ReloadedVariable = "UNDERSTUDY_RELOADED_CREDENTIALS"
)

// Credential returns systemd's copy of a file if the unit loads one, and path otherwise.
func Credential(path string) string {
	dir := os.Getenv(LoadedVariable)
	if dir == "" || path == "" {
		return path
	}
	copied := filepath.Join(dir, CredentialPrefix+filepath.Base(path))
	// The commands of a reload may see only the fresh copy.
	if _, err := os.Stat(newest(copied)); err != nil {
		return path
	}
	return copied
}

// newest returns the reloaded copy of a credential if there is one, and path otherwise.
func newest(path string) string {
	dir := os.Getenv(ReloadedVariable)
	if dir == "" || filepath.Dir(path) != filepath.Clean(os.Getenv(LoadedVariable)) {
		return path
	}
	fresh := filepath.Join(dir, filepath.Base(path))
	if _, err := os.Stat(fresh); errors.Is(err, fs.ErrNotExist) {
		return path
	}
	return fresh
}
