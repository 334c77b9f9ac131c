//go:build unix

package mcast

import "net/netip"

const (
	// messageBytes holds any datagram, and any burst that the kernel has merged. Only
	// the pages that are written take memory.
	messageBytes = 1 << 16
	// stagger keeps the starts of the buffers from competing for one set of the cache.
	stagger = 1600
)

// A Batch is the buffers that one Read fills. Each takes one message: a datagram of
// any size, or a burst of them that the kernel has kept together.
type Batch struct {
	buf       []byte
	datagrams []datagram
	full      bool
	receiver
}

type datagram struct {
	data   []byte
	source netip.AddrPort
}

// NewBatch returns room for count messages.
func NewBatch(count int) *Batch {
	b := &Batch{buf: make([]byte, count*(messageBytes+stagger)), datagrams: make([]datagram, 0, count)}
	b.prepare()
	return b
}

// Cap returns the number of messages that b holds. A Read may return more datagrams than that.
func (b *Batch) Cap() int { return len(b.buf) / (messageBytes + stagger) }

// Full reports whether the last Read that found anything ran out of room, so that more may be waiting.
func (b *Batch) Full() bool { return b.full }

// Datagram returns the i-th datagram of the last Read, and its source.
func (b *Batch) Datagram(i int) ([]byte, netip.AddrPort) {
	return b.datagrams[i].data, b.datagrams[i].source
}

// Put makes a copy of data the i-th and last datagram, for a reader that is not a socket.
func (b *Batch) Put(i int, data []byte, source netip.AddrPort) {
	b.set(i, copy(b.buffer(i), data), source)
}

func (b *Batch) set(i, size int, source netip.AddrPort) {
	b.datagrams = append(b.datagrams[:i], datagram{b.buffer(i)[:size], source})
	b.full = i+1 == b.Cap()
}

func (b *Batch) buffer(i int) []byte { return b.buf[i*(messageBytes+stagger):][:messageBytes] }
