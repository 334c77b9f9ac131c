//go:build !linux

package tcplink

import "net"

// A quickWriter leaves all bytes to the connection's goroutine.
type quickWriter struct{}

func (*quickWriter) attach(net.Conn)  {}
func (*quickWriter) write([]byte) int { return 0 }
