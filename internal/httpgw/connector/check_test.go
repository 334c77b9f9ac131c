package connector

import (
	"crypto/tls"
	"net/http"
	"strings"
	"testing"
)

// checks wants an error with the given text, or with "" none.
func (b *bench) checks(want string) {
	b.t.Helper()
	err := b.open().Check(b.t.Context())
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		b.t.Errorf("got %v, want %q", err, want)
	}
}

func TestACheckSendsNoRequest(t *testing.T) {
	eachProtocol(t, func(_ *testing.T, start func(...http.HandlerFunc) *bench) {
		b := start(answer(200, ""))
		b.checks("")
		b.Close()
		b.checks("connection refused")
		b.saw(0)
	})
}

func TestACheckShowsABadCertificate(t *testing.T) {
	b := newBench(t, answer(200, ""))
	b.StartTLS()
	b.checks("check connector.ca")

	b = newBench(t, answer(200, ""))
	b.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	b.startTLS()
	// A check waits only briefly for the refusal, which a busy machine can delay.
	c := b.open()
	for range 100 {
		if err := c.Check(t.Context()); err != nil {
			return
		}
	}
	t.Error("a server that wants a certificate of ours passes the check")
}

func TestACheckMayAskForAPath(t *testing.T) {
	b := newBench(t, answer(204, ""), answer(503, ""))
	b.cfg.Connector.CheckPath = "/health"
	b.checks("")
	b.checks("answered 503")
	if seen := b.attempts(); len(seen) != 2 || !strings.Contains(seen[0], "GET /v1/health") || strings.Contains(seen[0], "Idempotency-Key") {
		t.Errorf("the server saw %q", seen)
	}
}
