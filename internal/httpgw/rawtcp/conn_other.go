//go:build !linux || race

package rawtcp

import "net"

// Direct returns c. The race detector needs package net's own reads and writes to see
// that one thing happened before another.
func Direct(c *net.TCPConn) net.Conn { return c }
