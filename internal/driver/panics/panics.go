// Package panics reports the panics that are caught in users' code.
package panics

import (
	"fmt"
	"os"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
)

// A Reporter logs panics: a few a minute, each with the count so far. It is safe
// for concurrent use.
type Reporter struct {
	log     zerolog.Logger
	sampler zerolog.BurstSampler
	count   atomic.Uint64
}

// NewReporter returns a reporter that writes to log, or to standard error if log
// would drop an error, as the zero Logger does.
func NewReporter(log zerolog.Logger) *Reporter {
	log = log.Sample(nil)
	if !log.Error().Enabled() { //nolint:zerologlint // The event only asks whether it would be written.
		log = zerolog.New(os.Stderr).With().Timestamp().Logger()
	}
	return &Reporter{log: log, sampler: zerolog.BurstSampler{Burst: 3, Period: time.Minute}}
}

// Event counts a panic, and returns its log event for the caller to finish, or nil
// if too many were logged lately. Call it where the panic was recovered, for the
// stack's sake. The panic's value may quote a body, so only its type is logged.
func (r *Reporter) Event(value any) *zerolog.Event {
	count := r.count.Add(1)
	if !r.sampler.Sample(zerolog.ErrorLevel) {
		return nil
	}
	//nolint:zerologlint // The caller sends it.
	return r.log.Error().Uint64("panics", count).Str("type", fmt.Sprintf("%T", value)).Bytes("stack", debug.Stack())
}
