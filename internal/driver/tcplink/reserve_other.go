//go:build !linux

package tcplink

import "syscall"

func reserve(string, string, syscall.RawConn) error { return nil }
