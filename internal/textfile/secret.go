package textfile

import (
	"crypto/tls"
	"fmt"
	"os"
	"strings"
)

// checkPrivate refuses a file that other users can read. The group may, which is
// also how a systemd credential's ACL shows.
func checkPrivate(path string, info os.FileInfo) error {
	if mode := info.Mode().Perm(); mode&0o027 != 0 {
		return fmt.Errorf("%s is open to other users (mode %04o): run `chmod 600 %[1]s`", path, uint32(mode))
	}
	return nil
}

// ReadSecret returns the one line of printable ASCII that a private file holds.
// Its errors do not quote the file.
func ReadSecret(path string) (string, error) {
	text, err := ReadPrivate(path)
	if err != nil {
		return "", err
	}
	secret := strings.TrimSpace(string(text))
	if secret == "" || !Printable(secret) {
		return "", fmt.Errorf("%s must hold one line of printable ASCII", path)
	}
	return secret, nil
}

// Printable reports whether s is printable ASCII.
func Printable(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' })
}

// ReadKeyPair reads a certificate and its key, both in PEM form.
func ReadKeyPair(certificatePath, keyPath string) (tls.Certificate, error) {
	certificate, err := Read(certificatePath)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := ReadPrivate(keyPath)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certificate, key)
}

// ReadPrivate is [Read] for a file that must be closed to other users.
func ReadPrivate(path string) ([]byte, error) {
	path = newest(path)
	info, err := os.Stat(path)
	if err == nil && !info.IsDir() {
		err = checkPrivate(path, info)
	}
	if err != nil {
		return nil, err
	}
	return Read(path)
}
