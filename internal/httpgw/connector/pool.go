package connector

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A pool keeps the connections to the server. It stands in for the pool of
// http.Transport, which sends a request again by itself when a connection fails.
type pool struct {
	dialer   atomic.Pointer[dialer]
	limit    int
	idleLife time.Duration

	mu      sync.Mutex
	room    sync.Cond // A connection may be free, or another may be dialled.
	free    []*conn   // These may take a request. The one used last is at the end.
	open    int       // It includes those being dialled.
	dialing int
	shared  bool // The last dial gave HTTP/2, so one more dial will serve many requests.
}

// A conn is one connection to the server.
type conn struct {
	link
	dialer *dialer
	shared bool // It speaks HTTP/2.

	// The pool's lock guards these.
	users     int
	listed    bool // It is among the pool's free ones.
	retired   bool // It takes no more requests.
	idleSince time.Time
	timed     bool // A timer will look whether it has expired.
}

// take returns a connection with room for one request. The caller must put it back.
// It reports whether it had to wait for the connection.
func (p *pool) take(ctx context.Context, cutoff time.Time) (_ *conn, waited bool, _ error) {
	for {
		c, slept, err := p.await(ctx, cutoff)
		waited = waited || slept
		switch {
		case err != nil:
			return nil, waited, err
		case c == nil:
			c, err = p.dial(ctx, cutoff)
			return c, true, err
		case !c.ended():
			return c, waited, nil
		}
		c.release()
		p.put(c, false)
	}
}

// await returns a kept connection, or else nil once the caller may dial.
func (p *pool) await(ctx context.Context, cutoff time.Time) (_ *conn, slept bool, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if c := p.reserve(); c != nil {
			return c, slept, nil
		}
		if p.open < p.limit && (!p.shared || p.dialing == 0) {
			p.open++
			p.dialing++
			return nil, slept, nil
		}
		if !slept {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, cutoff)
			defer cancel()
		}
		if ctx.Err() != nil {
			return nil, slept, ctx.Err()
		}
		stop := context.AfterFunc(ctx, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.room.Broadcast()
		})
		p.room.Wait()
		stop()
		slept = true
	}
}

func (p *pool) reserve() *conn {
	for len(p.free) > 0 {
		c := p.free[len(p.free)-1]
		reserved := !p.expired(c) && c.reserve()
		if !reserved || !c.shared {
			p.free, c.listed = p.free[:len(p.free)-1], false
		}
		if reserved {
			c.users++
			return c
		}
		if c.users == 0 {
			p.retire(c)
		}
	}
	return nil
}

// connect makes a connection that the pool does not count, with room for one request.
func (p *pool) connect(ctx context.Context) (*conn, error) {
	c := &conn{users: 1, dialer: p.dialer.Load()}
	var err error
	c.link, c.shared, err = c.dialer.dial(ctx)
	if err != nil {
		return nil, err
	}
	if c.ended() || !c.reserve() {
		_ = c.Close()
		return nil, errors.New("the server ended a new connection")
	}
	return c, nil
}

func (p *pool) dial(ctx context.Context, cutoff time.Time) (*conn, error) {
	ctx, cancel := context.WithDeadline(ctx, cutoff)
	defer cancel()
	c, err := p.connect(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dialing--
	p.shared = err == nil && c.shared
	p.room.Broadcast()
	if err != nil {
		p.open--
		return nil, err
	}
	if c.shared {
		p.list(c)
	}
	return c, nil
}

// put takes a connection back. One that is not sound gets no more requests.
func (p *pool) put(c *conn, sound bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.users--
	if !sound || c.retired || c.dialer != p.dialer.Load() {
		p.retire(c)
		return
	}
	p.list(c)
	p.room.Signal()
	c.idleSince = time.Now()
	if !c.timed {
		p.expireLater(c)
	}
}

// expireLater closes a connection once it has been idle for too long. The timer is set
// again when it fires, which is far less often than a busy connection is used.
func (p *pool) expireLater(c *conn) {
	c.timed = true
	time.AfterFunc(p.idleLife-time.Since(c.idleSince), func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		c.timed = false
		switch {
		case !c.listed || c.users > 0: // The next put sets the timer.
		case p.expired(c):
			p.retire(c)
		default:
			p.expireLater(c)
		}
	})
}

func (p *pool) expired(c *conn) bool { return c.users == 0 && time.Since(c.idleSince) >= p.idleLife }

func (p *pool) list(c *conn) {
	if !c.listed {
		p.free, c.listed = append(p.free, c), true
	}
}

// retire gives a connection no more requests, and closes it if it has none.
func (p *pool) retire(c *conn) {
	if c.listed {
		p.free = slices.DeleteFunc(p.free, func(other *conn) bool { return other == c })
	}
	c.listed, c.retired = false, true
	if c.users > 0 {
		return
	}
	p.open--
	p.room.Broadcast()
	go c.Close() // Closing TLS writes, which may block.
}

// renew makes new connections with d. The old ones end after their requests.
func (p *pool) renew(d *dialer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dialer.Store(d)
	for _, c := range slices.Clone(p.free) {
		p.retire(c)
	}
}

// closeIdle closes the connections that carry no request.
func (p *pool) closeIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range slices.Clone(p.free) {
		if c.users == 0 {
			p.retire(c)
		}
	}
}
