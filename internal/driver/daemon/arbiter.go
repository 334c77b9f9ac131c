package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/driver/loop"
	"github.com/understudy-ha/understudy/internal/driver/web"
	"github.com/understudy-ha/understudy/internal/machine/arbitration"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// ArbiterOptions configure RunArbiter.
type ArbiterOptions struct {
	Name   string
	Logger zerolog.Logger
	HTTP   web.Options
}

// RunArbiter runs an arbiter until ctx ends.
func RunArbiter(ctx context.Context, cfg *config.Config, opts ArbiterOptions) error {
	if cfg.IsQuorum() {
		return errors.New("a quorum has no arbiter: its nodes elect the primary")
	}
	if _, err := find("arbiter", opts.Name, cfg.Arbiters, func(a config.Arbiter) string { return a.Name }); err != nil {
		return err
	}
	log := opts.Logger.With().Str("arbiter", opts.Name).Logger()
	control := []wire.Audience{wire.Control}
	l, err := loop.New(loop.Options{Config: cfg, Logger: log, Hear: control, Send: control, Patient: true})
	if err != nil {
		return err
	}
	m := arbitration.New(l.Env, opts.Name, time.Now())
	s := newService(l, m.Member, arbiterPart{m}, log)
	s.http = opts.HTTP
	return s.run(ctx, nil)
}

func find[T any](kind, name string, members []T, nameOf func(T) string) (member T, err error) {
	var names []string
	for _, m := range members {
		names = append(names, nameOf(m))
	}
	i := slices.Index(names, name)
	if i < 0 {
		return member, fmt.Errorf("no %s is named %q: the file has %q", kind, name, names)
	}
	return members[i], nil
}

type arbiterPart struct{ *arbitration.Machine }

func (a arbiterPart) status(s *report.Member)      { a.Status(s) }
func (arbiterPart) command(r *admin.Request) error { return unknownCommand(r.Op) }
