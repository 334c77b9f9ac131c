package daemon

import (
	"context"
	"os"

	"github.com/understudy-ha/understudy/internal/driver/disk"
	"github.com/understudy-ha/understudy/internal/driver/web"
)

// A Program is what a member has only if it is the whole of its process. Such a
// member also speaks to systemd. One that is embedded leaves all that to its host.
type Program struct {
	HTTP web.Options
	// Hangups makes the member read its key files at once.
	Hangups <-chan os.Signal

	started func() // It ends the extension of systemd's start timeout.
}

type programKey struct{}

// AsProgram returns a context under which a member runs as p. Until that member is
// ready, systemd is asked to wait for as long as journals are being read.
func AsProgram(ctx context.Context, p Program) context.Context {
	p.started = extendTimeout(ctx, disk.Reads)
	return context.WithValue(ctx, programKey{}, &p)
}

func programOf(ctx context.Context) *Program {
	p, _ := ctx.Value(programKey{}).(*Program)
	return p
}

// Permanent is an error that no restart would cure. A program exits with a status of its
// own for it, after which systemd leaves the program stopped.
type Permanent struct{ Err error }

func (p Permanent) Error() string { return p.Err.Error() }
func (p Permanent) Unwrap() error { return p.Err }
