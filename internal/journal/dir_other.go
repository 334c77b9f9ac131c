//go:build !linux

package journal

import "os"

func forWriting(f *os.File) File { return osFile{f} }
