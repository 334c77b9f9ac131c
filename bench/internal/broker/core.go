package broker

import (
	"errors"
	"os"

	"github.com/nats-io/nats.go"

	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

// StartCore runs one server of core NATS, and an upstream that subscribes and
// replies. It has the pair's four hops, and no backup.
func StartCore(t lan.T, l *lan.LAN) *rig.System {
	h := l.Host(leader)
	urls := []string{clientURL(h.Addr)}
	return &rig.System{
		Servers: map[rig.Part][]*lan.Process{
			rig.Primary:  {serverRole.Start(t, h, member{Name: h.Name, Addr: h.Addr})},
			rig.Upstream: {coreUpstreamRole.Start(t, l.Host("upstream"), access{URLs: urls})},
		},
		Terminal: func(p load.Plan) []string { return coreTerminalRole.Command(t, access{URLs: urls, Plan: p}) },
	}
}

var coreUpstreamRole = rig.NewRole("nats-upstream", func(a access) error {
	conn, err := a.dial()
	if err != nil {
		return err
	}
	failed := make(chan error)
	_, err = conn.Subscribe(requestSubject, func(m *nats.Msg) {
		if err := conn.Publish(replySubject, m.Data); err != nil {
			failed <- err
		}
	})
	if err := errors.Join(err, conn.Flush()); err != nil {
		return err
	}
	rig.Ready()
	return <-failed
})

var coreTerminalRole = rig.NewRole("nats-terminal", func(a access) error {
	open := func() (load.Stream, error) {
		conn, err := a.dial()
		if err != nil {
			return nil, err
		}
		s := &coreStream{conn, newInbox(a.Plan.Window)}
		_, err = conn.ChanSubscribe(replySubject, s.done)
		return s, err
	}
	return load.Run(load.Client{Open: open, Ordered: true}, a.Plan, os.Stdin, os.Stdout)
})

type coreStream struct {
	conn *nats.Conn
	inbox
}

func (s *coreStream) Send(bodies [][]byte) error {
	for _, body := range bodies {
		if err := s.conn.Publish(requestSubject, body); err != nil {
			return err
		}
	}
	return nil
}
