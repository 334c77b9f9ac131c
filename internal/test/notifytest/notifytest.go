// Package notifytest stands in for systemd's end of the notify socket.
package notifytest

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// A Socket queues what a service tells it.
type Socket struct {
	Path     string
	t        testing.TB
	messages chan string
}

// Listen returns a socket that lasts until the test ends.
func Listen(t testing.TB) *Socket {
	t.Helper()
	dir, err := os.MkdirTemp("", "notify") // A test's own directory may be too long for a socket.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	s := &Socket{Path: filepath.Join(dir, "socket"), t: t, messages: make(chan string, 1<<16)}
	conn, err := net.ListenPacket("unixgram", s.Path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	go func() {
		for buf := make([]byte, 4096); ; {
			n, _, err := conn.ReadFrom(buf)
			if err != nil {
				return
			}
			s.messages <- string(buf[:n])
		}
	}()
	return s
}

// Await reads messages until one has begun with each prefix.
func (s *Socket) Await(prefixes ...string) {
	s.t.Helper()
	var seen []string
	for timeout := time.After(30 * time.Second); len(prefixes) > 0; {
		select {
		case message := <-s.messages:
			seen = slices.Compact(append(seen, message))
			prefixes = slices.DeleteFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(message, prefix) })
		case <-timeout:
			s.t.Fatalf("no %q among %q", prefixes, seen)
		}
	}
}

// Count waits for a while, and returns how often a message came since the last call.
func (s *Socket) Count(message string, period time.Duration) (n int) {
	time.Sleep(period)
	for len(s.messages) > 0 {
		if <-s.messages == message {
			n++
		}
	}
	return n
}

// Drain returns all that has been sent to the socket and not yet read.
func (s *Socket) Drain() (messages []string) {
	s.t.Helper()
	const last = "END"
	conn, err := net.Dial("unixgram", s.Path)
	if err != nil {
		s.t.Fatal(err)
	}
	defer conn.Close()
	if _, err := conn.Write([]byte(last)); err != nil {
		s.t.Fatal(err)
	}
	for message := <-s.messages; message != last; message = <-s.messages {
		messages = append(messages, message)
	}
	return messages
}
