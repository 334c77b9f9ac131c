//go:build linux && cgo

// This program is libunderstudy: the terminal, upstream and feed packages behind the C
// interface of understudy.h. build.sh builds it.
//
// A call from C enters understudy.c, and then the Go function of the same name, which
// finds its object by handle. A call that waits does so on the caller's own thread, where
// it can borrow the network loop as a Go caller does. Nothing is allocated for a request.
package main

// #include "understudy.h"
import "C"

import (
	"errors"

	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"
)

type (
	handle = C.understudy_handle
	status = C.understudy_status
)

func main() {}

func logger(wanted C.bool) zerolog.Logger {
	if !wanted {
		return zerolog.Logger{}
	}
	return zerolog.New(stderr{}).Level(zerolog.InfoLevel).With().Timestamp().Logger()
}

// A stderr stands in for os.Stderr, which kills the process at a broken pipe even if the host ignores SIGPIPE.
type stderr struct{}

// Write drops what it cannot write, since zerolog would report an error to os.Stderr.
func (stderr) Write(line []byte) (int, error) {
	for rest := line; len(rest) > 0; {
		n, err := unix.Write(unix.Stderr, rest)
		if err == nil {
			rest = rest[n:]
		} else if !errors.Is(err, unix.EINTR) {
			break
		}
	}
	return len(line), nil
}
