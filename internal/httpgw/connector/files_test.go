package connector

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/internal/wire"
)

func TestChangedCredentialsAreUsed(t *testing.T) {
	b := newBench(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, len(r.TLS.PeerCertificates), " ", r.Header.Get("Authorization"))
	})
	b.TLS, b.EnableHTTP2 = &tls.Config{ClientAuth: tls.RequestClientCert}, true
	b.startTLS()
	key, err := x509.MarshalPKCS8PrivateKey(b.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: b.Certificate().Raw}))
	files := &b.cfg.Connector
	files.Certificate, files.Authorization = b.file("cert.pem", certificate), b.file("auth", "old")
	files.Key = b.file("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	c := b.open()
	seen := func() string { return string(c.Run(t.Context(), Call{Key: "k", Request: wire.Request{}}).Body) }
	save := func(path, text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}

	save(files.Certificate, "damaged")
	save(files.Authorization, "new")
	time.Sleep(1200 * time.Millisecond)
	if got := seen(); got != "1 old" {
		t.Errorf("with a damaged certificate, the server saw %q", got)
	}
	save(files.Certificate, certificate+certificate)
	lan.Eventually(t, time.Minute, "the server sees the longer chain and the new token", func() bool { return seen() == "2 new" })
}

func TestConnectionsLeaveDescriptorsForTheNode(t *testing.T) {
	var was syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &was); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &was) }()
	for files, want := range map[uint64]int{1024: 768, 200: 50} {
		if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: files, Max: was.Max}); err != nil {
			t.Fatal(err)
		}
		if got := newBench(t, hang).open().pool.limit; got != want {
			t.Errorf("%d open files allow %d connections, want %d", files, got, want)
		}
	}
}
