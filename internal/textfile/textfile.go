// Package textfile reads text as editors save it.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
)

// maxMiB is many times a system's whole bundle of certificates, which is the
// longest file that is read whole.
const maxMiB = 4

// Read returns a whole file as UTF-8, without a byte order mark. It refuses a file
// that is too long or never ends, and one whose encoding would be misread. Of a systemd
// credential it reads the newest copy.
func Read(path string) ([]byte, error) {
	f, err := os.Open(newest(path))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	raw, err := io.ReadAll(io.LimitReader(f, maxMiB<<20+1))
	if err != nil {
		return nil, err
	}
	if len(raw) > maxMiB<<20 {
		return nil, fmt.Errorf("%s is longer than %d MiB: check that it is the right file", path, maxMiB)
	}
	if err := CheckEncoding(raw); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return io.ReadAll(NewReader(bytes.NewReader(raw)))
}
