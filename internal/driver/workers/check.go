package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/probe"
)

const (
	// checkTimeout allows for one lost SYN.
	checkTimeout = 2 * time.Second
	// checkGrace lets a check that has timed out give its own account of that.
	checkGrace = 100 * time.Millisecond

	unchecked = "its first check has not ended yet"
)

var errCheckHangs = fmt.Errorf("its check has not returned within %v", checkTimeout)

// WithCheck returns a handler whose server calls check regularly, and reports its
// error to the nodes.
func (h Handler) WithCheck(check func(context.Context) error) Handler {
	h.check = check
	return h
}

// runChecks makes one check at a time, until ctx ends.
func (s *Server) runChecks(ctx context.Context) {
	if s.opts.Handler.check == nil {
		return
	}
	for ticks := time.Tick(probe.CheckEvery); ; {
		result := make(chan error, 1)
		go s.check(ctx, result)
		if !s.awaitCheck(ctx, result) {
			return
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

func (s *Server) check(ctx context.Context, result chan<- error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	defer func() {
		if value := recover(); value != nil {
			s.panics.Event(value).Msg("the handler's check panicked")
			result <- errors.New("its check panicked")
		}
	}()
	result <- s.opts.Handler.check(ctx)
}

// awaitCheck reports false if ctx ended first. A check that ignores its own context
// counts as failed, and does not hold up a stop.
func (s *Server) awaitCheck(ctx context.Context, result <-chan error) bool {
	for late := time.After(checkTimeout + checkGrace); ; {
		select {
		case <-late:
			s.setFault(errCheckHangs)
		case <-ctx.Done():
			return false
		case err := <-result:
			// A process that is short of descriptors has learned nothing of the server.
			if ctx.Err() == nil && !errors.Is(err, syscall.EMFILE) && !errors.Is(err, syscall.ENFILE) {
				s.setFault(err)
			}
			return true
		}
	}
}

func (s *Server) setFault(err error) {
	fault := ""
	if err != nil {
		fault = cmp.Or(err.Error(), "its check failed")
	}
	s.loop.Lock()
	before := s.machine.Fault()
	s.machine.SetFault(fault)
	s.loop.Unlock()
	failed := before != "" && before != unchecked
	switch {
	case err != nil && !failed:
		s.opts.Logger.Warn().Err(err).Msg("the check of the server fails")
	case err == nil && failed:
		s.opts.Logger.Info().Msg("the check of the server passes again")
	}
}
