package textfile

import (
	"crypto/tls"
	"fmt"
	"io"
	"os"
	"strings"
)

// CheckPrivate refuses a file that other users can read. The group may, which is
// also how a systemd credential's ACL shows.
func CheckPrivate(path string, info os.FileInfo) error {
	if mode := info.Mode().Perm(); mode&0o027 != 0 {
		return fmt.Errorf("%s is open to other users (mode %04o): run `chmod 600 %[1]s`", path, uint32(mode))
	}
	return nil
}

// ReadSecret returns the one line of printable ASCII that a private file holds.
// Its errors do not quote the file.
func ReadSecret(path string) (string, error) {
	text, err := readPrivate(path)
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

// Read returns a whole file as NewReader gives it.
func Read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(NewReader(f))
}

// ReadKeyPair reads a certificate and its key, both in PEM form.
func ReadKeyPair(certificatePath, keyPath string) (tls.Certificate, error) {
	certificate, err := Read(certificatePath)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := readPrivate(keyPath)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certificate, key)
}

func readPrivate(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err == nil && !info.IsDir() {
		err = CheckPrivate(path, info)
	}
	if err != nil {
		return nil, err
	}
	return Read(path)
}
