//go:build linux && cgo

package main

// #include "understudy.h"
import "C"

import (
	"cmp"
	"context"
	"unsafe"

	"github.com/understudy-ha/understudy/upstream"
)

// A peer is a terminal's stream, as the upstream holds it.
type peer struct {
	common
	stream upstream.Stream
	life   context.Context // It ends the syncs, of which each thread may have one.
	end    context.CancelFunc
}

func newPeer(s upstream.Stream) handle {
	p := &peer{common: common{id: handles.reserve()}, stream: s}
	p.life, p.end = context.WithCancel(context.Background())
	return handles.add(p)
}

func findPeer(id handle) (*peer, error) { return find[*peer](id, "peer") }

func (p *peer) close(id handle) error {
	return p.release(id, func() error {
		p.end()
		return nil
	})
}

//export goPeerOpen
func goPeerOpen(id handle, deliveryID C.uint64_t, out *handle) status {
	s, err := findServer(id)
	err = cmp.Or(err, needed(out))
	if err != nil {
		return report(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	d, err := s.lookUp(deliveryID)
	if err == nil {
		*out = newPeer(d.stream)
	}
	return report(err)
}

//export goGetPeer
func goGetPeer(id handle, info *C.understudy_peer_info) status {
	p, err := findPeer(id)
	err = cmp.Or(err, needed(info))
	if err != nil {
		return report(err)
	}
	setText(info.id[:], p.stream.ID())
	setText(info.name[:], p.stream.Name())
	setText(info.terminal[:], p.stream.Terminal())
	info.closed, info.pushed = C.bool(p.stream.Closed()), C.uint64_t(p.stream.Pushed())
	return C.UNDERSTUDY_OK
}

//export goPush
func goPush(id handle, data unsafe.Pointer, size C.size_t) status {
	body, errBody := view(data, size)
	p, err := findPeer(id)
	err = cmp.Or(err, errBody)
	if err == nil {
		err = p.stream.Push(body)
	}
	return report(err)
}

//export goSync
func goSync(id handle, timeoutMS C.int) status {
	p, err := findPeer(id)
	if err == nil {
		err = p.startWithin(p.life, 0, p.stream.Sync).wait(timeoutMS)
	}
	return report(err)
}
