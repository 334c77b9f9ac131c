//go:build !linux

package connector

import "net"

// closedByPeer leaves it to net/http to notice a closed connection.
func closedByPeer(net.Conn) bool { return false }
