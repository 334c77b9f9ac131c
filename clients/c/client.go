//go:build linux && cgo

package main

// #include "understudy.h"
import "C"

import (
	"context"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/terminal"
)

// endless is the limit of a dial that has none, since Dial would otherwise set its own.
const endless = 100 * 365 * 24 * time.Hour

type client struct {
	common
	client *terminal.Client
}

func findClient(id handle) (*client, error) { return find[*client](id, "client") }

//export goDial
func goDial(options *C.understudy_dial_options, out *handle) status {
	o := orZero(options)
	path, limit := configPath(o.config), millis(o.timeout_ms)
	if limit < 0 {
		limit = endless
	}
	opts := terminal.Options{Name: C.GoString(o.name), Window: int(o.window), Logger: logger(o.log)}
	c := new(client)
	return report(open(c, o.background, limit, out, func(ctx context.Context) error {
		cfg, err := config.Load(path)
		if err == nil {
			c.client, err = terminal.Dial(ctx, cfg, opts)
		}
		return err
	}))
}

func (c *client) close(id handle) error { return c.release(id, c.leave) }

func (c *client) leave() error {
	if !c.opening.stop() {
		return nil
	}
	// The streams go first, since the client would acknowledge what they have received.
	for _, id := range handles.children(c.id) {
		_ = closeHandle(id) // Another thread may have been quicker.
	}
	return c.client.Close()
}

//export goName
func goName(id handle, name *C.understudy_buffer) status {
	c, err := findClient(id)
	if err == nil {
		err = checkBuffer(name)
	}
	if err == nil {
		set(name, c.client.Name())
	}
	return report(err)
}
