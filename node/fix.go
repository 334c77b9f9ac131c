package node

import (
	"crypto/tls"
	"fmt"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/driver/credentials"
	"github.com/understudy-ha/understudy/internal/driver/loop"
	"github.com/understudy-ha/understudy/internal/driver/tcplink"
	"github.com/understudy-ha/understudy/internal/machine/assembly"
	"github.com/understudy-ha/understudy/internal/machine/fix"
	"github.com/understudy-ha/understudy/internal/machine/member"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/textfile"
)

// A fixSession drives the FIX connector's machine on a TCP connection. A node with
// another upstream has a nil one.
type fixSession struct {
	log         zerolog.Logger
	credentials []byte
	loop        *loop.Loop
	machine     *fix.Machine
	link        tcplink.Link[fix.ConnectionID]

	// A turn leaves these for the time after its datagrams have gone.
	output  []byte
	wanted  fix.ConnectionID
	address string

	condition, logged fix.Condition
}

// newFIXSession reads the files, so that a node with a bad one does not start.
func newFIXSession(cfg *config.Config, log zerolog.Logger) (f *fixSession, err error) {
	f = &fixSession{log: log}
	f.link.Events = f
	f.credentials, err = readLogonFields(cfg.FIX.Credentials)
	if err != nil {
		return nil, fmt.Errorf("fix.credentials_file: %w", err)
	}
	if cfg.Upstream.URL.Scheme == "fixs" {
		// Reading the files for each connection gives it a renewed certificate.
		f.link.TLS = func() (*tls.Config, error) {
			client, err := credentials.OfConnector(cfg.Connector).Read()
			if err != nil {
				return nil, err
			}
			return client.TLS, nil
		}
		_, err = f.link.TLS()
	}
	return f, err
}

// readLogonFields reads a field from each line. Its errors do not quote the file.
func readLogonFields(path string) (fields []byte, err error) {
	if path == "" {
		return nil, nil
	}
	text, err := textfile.ReadPrivate(path)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		if !config.IsLogonField(line) || !textfile.Printable(line) {
			return nil, fmt.Errorf("%s must hold one field on each line, such as 553=USER and 554=PASSWORD", path)
		}
		fields = append(append(fields, line...), '\x01')
	}
	return fields, nil
}

func (f *fixSession) on(l *loop.Loop) *assembly.Connector {
	f.loop, l.AfterSend = l, f.afterSend
	f.machine = fix.New(l.Env, fix.Options{Wall: func(mono.Time) time.Time { return time.Now() }, Credentials: f.credentials})
	return new(assembly.Connector(f.machine.Connector()))
}

// afterAdvance needs the loop's lock. It takes only what this turn's datagrams have announced.
func (f *fixSession) afterAdvance() {
	if f == nil {
		return
	}
	f.output = f.machine.TakeOutput(f.output[:0])
	f.wanted, f.address = f.machine.Connection()
	f.condition = f.machine.Condition()
}

func (f *fixSession) afterSend() (wrote bool) {
	f.link.Write(f.output)
	f.link.Want(f.wanted, f.address)
	if c := f.condition; c != f.logged {
		switch {
		case c.Open:
			f.log.Info().Str("venue", f.address).Msg("the FIX session is open")
		case c.Failure != "":
			f.log.Warn().Str("cause", c.Failure).Msg("the FIX session is down")
		case f.logged.Open:
			f.log.Info().Msg("logging out of the FIX session")
		}
		f.logged = c
	}
	return len(f.output) > 0
}

func (f *fixSession) Connected(id fix.ConnectionID) {
	f.loop.Lock()
	f.machine.Connected(mono.Now(), id)
	f.loop.Unlock()
	f.loop.Kick()
}

func (f *fixSession) Received(id fix.ConnectionID, b []byte) {
	f.loop.Lock()
	f.machine.Received(mono.Now(), id, b)
	f.loop.Unlock()
	f.loop.Kick()
}

func (f *fixSession) Closed(id fix.ConnectionID, cause error) {
	f.loop.Lock()
	f.machine.Closed(mono.Now(), id, cause)
	f.loop.Unlock()
	f.loop.Kick()
}

func (f *fixSession) close() {
	if f != nil {
		f.link.Close()
	}
}

func (f *fixSession) describe(s *report.Member) {
	if f == nil {
		return
	}
	s.FIX = f.machine.Status()
	c, counters := f.machine.Counts(), s.Counters
	counters["fix_logons"], counters["fix_refused_logons"], counters["fix_disconnects"] = c.Logons, c.RefusedLogons, c.Disconnects
	counters["fix_orders"], counters["fix_received"] = c.Orders, c.Received
	counters["fix_refused"], counters["fix_unknown"] = c.Refused, c.Unknown
}

func (f *fixSession) audit(from report.AuditCursor) admin.Reply {
	var page admin.AuditPage
	// The last record may overshoot by its own size.
	page.Records, page.Next = f.machine.Audit(from, member.MaxReply/2)
	return admin.Reply{Audit: &page}
}
