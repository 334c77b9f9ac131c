// Package rawtcp spares a busy HTTP connection the runtime's handling of system calls.
package rawtcp

import "net"

// A Listener returns its connections as [Direct] does.
type Listener struct{ *net.TCPListener }

// Accept implements net.Listener.
func (l Listener) Accept() (net.Conn, error) {
	c, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	return Direct(c), nil
}
