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
	"os"

	"github.com/rs/zerolog"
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
	return zerolog.New(os.Stderr).Level(zerolog.InfoLevel).With().Timestamp().Logger()
}
