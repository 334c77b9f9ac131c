// Package tcplink keeps one TCP connection at a time for a state machine, so that the
// machine's loop never waits for it.
package tcplink

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"
)

const (
	readSize = 64 << 10
	// lastWrite bounds the wait for a connection's last bytes, such as the answer to a Logout.
	lastWrite = 100 * time.Millisecond
)

// Events are told what becomes of a connection, on a goroutine of the link's. They may
// still be told of one that has been replaced.
type Events[ID comparable] interface {
	Connected(ID)
	Received(ID, []byte)
	Closed(ID, error)
}

// A Link has at most one connection. Only one goroutine at a time may call its methods.
type Link[ID comparable] struct {
	Events Events[ID]
	// TLS, if set, gives the settings for each new connection.
	TLS func() (*tls.Config, error)

	id      ID
	current *connection
	running sync.WaitGroup
}

type connection struct {
	end  context.CancelFunc
	wake chan struct{}

	mu      sync.Mutex
	quick   quickWriter
	backlog []byte
	writing bool // The connection's goroutine has bytes to write, which no others may overtake.
}

// Want makes the connection with the given id the link's own. The zero id stands for none.
func (l *Link[ID]) Want(id ID, address string) {
	if id == l.id {
		return
	}
	if l.current != nil {
		l.current.end()
	}
	var none ID
	l.id, l.current = id, nil
	if id == none {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	c := &connection{end: cancel, wake: make(chan struct{}, 1)}
	l.current = c
	l.running.Go(func() {
		defer cancel()
		l.Events.Closed(id, l.run(ctx, c, id, address))
	})
}

// Close ends the connection, and waits until the events have been told all.
func (l *Link[ID]) Close() {
	var none ID
	l.Want(none, "")
	l.running.Wait()
}

// Write sends bytes on the connection, once it is made. What the kernel does not take at once is copied.
func (l *Link[ID]) Write(b []byte) {
	c := l.current
	if c == nil || len(b) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.writing {
		b = b[c.quick.write(b):]
	}
	if len(b) == 0 {
		return
	}
	c.backlog, c.writing = append(c.backlog, b...), true
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (l *Link[ID]) dial(ctx context.Context, address string) (net.Conn, error) {
	dialer := &net.Dialer{Control: reserve}
	if l.TLS == nil {
		return dialer.DialContext(ctx, "tcp", address)
	}
	settings, err := l.TLS()
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{NetDialer: dialer, Config: settings}).DialContext(ctx, "tcp", address)
}

func (l *Link[ID]) run(ctx context.Context, c *connection, id ID, address string) error {
	conn, err := l.dial(ctx, address)
	if err != nil {
		return err
	}
	c.mu.Lock()
	c.quick.attach(conn)
	c.mu.Unlock()
	context.AfterFunc(ctx, func() { _ = conn.SetWriteDeadline(time.Now().Add(lastWrite)) })
	l.running.Go(func() { c.writeBacklog(ctx, conn) })
	l.Events.Connected(id)
	buf := make([]byte, readSize)
	for {
		n, err := conn.Read(buf)
		if n > 0 {
			l.Events.Received(id, buf[:n])
		}
		if err != nil {
			return err
		}
	}
}

// writeBacklog closes the connection when it returns, which ends the reading too.
func (c *connection) writeBacklog(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	var taken []byte
	for {
		ended := ctx.Err() != nil
		c.mu.Lock()
		taken, c.backlog = c.backlog, taken[:0]
		c.writing = len(taken) > 0
		c.mu.Unlock()
		if len(taken) > 0 {
			if _, err := conn.Write(taken); err != nil {
				return
			}
			continue
		}
		if ended {
			return
		}
		select {
		case <-c.wake:
		case <-ctx.Done():
		}
	}
}
