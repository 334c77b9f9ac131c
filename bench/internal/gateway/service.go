package gateway

import (
	"bytes"
	"io"

	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/node"
	"github.com/understudy-ha/understudy/service"
)

// echo is a service with no state, which replies with each request's body.
type echo struct{}

func (echo) Apply(_ service.Env, r *service.Request, _ []byte) ([]byte, error) { return r.Body, nil }
func (echo) Snapshot() io.WriterTo                                             { return new(bytes.Buffer) }
func (echo) Restore(io.Reader) error                                           { return nil }

var echoNode = rig.NewRole("understudy-echo-node", func(struct{}) error {
	node.Main(node.Options{Service: echo{}})
	return nil
})
