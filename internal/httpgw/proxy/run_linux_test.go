package proxy

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/test/inproc"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/upstream"
)

func TestMain(m *testing.M) { lan.Main(m) }

func write(t *testing.T, text string, mode os.FileMode) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Chmod(path, mode); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestUnsafeOptionsAreRefused(t *testing.T) {
	cfg := inproc.Config(t)
	token := write(t, "0123456789abcdef", 0o600)
	for _, c := range []struct {
		Options
		want string
	}{
		{Options{Listen: ":8080"}, "needs --tls-cert"},
		{Options{Listen: "0.0.0.0:8080", TokenFile: token}, "needs --tls-cert"},
		{Options{Listen: "[::]:8080", Certificate: token, Key: token}, "--token-file"},
		{Options{Listen: "8080"}, "HOST:PORT"},
		{Options{Listen: "127.0.0.1:8080", Key: token}, "go together"},
		{Options{Listen: "127.0.0.1:8080", TokenFile: write(t, "short", 0o600)}, "could be guessed"},
		{Options{Listen: "127.0.0.1:8080", TokenFile: write(t, "\n", 0o600)}, "one line"},
		{Options{Listen: "127.0.0.1:8080", TokenFile: write(t, "0123456789abcdef", 0o644)}, "chmod 600"},
	} {
		c.MaxRequests = 1
		if err := Run(t.Context(), cfg, c.Options); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", c.Options, err, c.want)
		}
	}
}

func TestInFrontOfANativeUpstream(t *testing.T) {
	const token, address = "0123456789abcdef", "127.0.0.1:8443"
	cfg := inproc.Config(t)
	inproc.Members(t, cfg)
	started, release := make(chan struct{}, 2), make(chan struct{})
	inproc.Go(t, func(ctx context.Context) error {
		return upstream.Run(ctx, cfg, upstream.Options{Handler: upstream.Blocking(4, func(ctx context.Context, d *upstream.Delivery, buf []byte) ([]byte, error) {
			switch string(d.Body) {
			case "bad":
				return nil, upstream.Reject("no good")
			case "slow":
				started <- struct{}{}
				select {
				case <-release:
				case <-ctx.Done():
				}
			}
			return fmt.Appendf(buf, "%s %s %c:%s", d.Head.Method(), d.Head.Target(), d.Key[0], d.Body), nil
		})})
	})

	donor := httptest.NewUnstartedServer(nil) // It supplies a certificate, and a client that trusts it.
	donor.StartTLS()
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	o := Options{Listen: "0.0.0.0:8443", MaxRequests: 2, TokenFile: write(t, "\uFEFF"+token+"\r\n", 0o600),
		Certificate: write(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})), 0o644),
		Key:         write(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})), 0o600)}
	stop := inproc.Go(t, func(ctx context.Context) error { return Run(ctx, cfg, o) })
	listening := func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}
	lan.Eventually(t, 10*time.Second, "the proxy listens", listening)

	var sales atomic.Int32
	post := func(content string) string {
		r, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+address+"/any/path", strings.NewReader(content))
		r.Header = http.Header{keyHeader: {fmt.Sprint("k", sales.Add(1))}, "Authorization": {"Bearer " + token}}
		response, err := donor.Client().Do(r)
		if err != nil {
			return err.Error()
		}
		defer response.Body.Close()
		reply, _ := io.ReadAll(response.Body)
		return fmt.Sprintf("%d %s %s", response.StatusCode, response.Header.Get(outcomeHeader), reply)
	}
	expect := func(got, want string) {
		t.Helper()
		if !strings.HasPrefix(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	slow := make(chan string, 2)
	startSlow := func() {
		go func() { slow <- post("slow") }()
		select {
		case <-started:
		case got := <-slow:
			t.Fatalf("a slow request ended at once: %s", got)
		}
	}
	startSlow()
	expect(post("quick"), "200 replied POST /any/path k:quick")
	expect(post("bad"), `422 rejected {"outcome":"rejected","status":422,"detail":"rejected: no good","cause":"handler"}`)
	startSlow()
	expect(post("quick"), "503 not-sent")

	go stop()
	lan.Eventually(t, 10*time.Second, "the proxy takes no more", func() bool { return !listening() })
	close(release)
	expect(<-slow, "200 replied POST /any/path k:slow")
	expect(<-slow, "200 replied POST /any/path k:slow")
}

func TestTheProxyWaitsForItsClusterAndFollowsItsToken(t *testing.T) {
	const address, old, fresh = "127.0.0.1:8080", "0123456789abcdef", "fedcba9876543210"
	cfg, ready := inproc.Config(t), make(chan struct{})
	o := Options{Listen: address, MaxRequests: 1, TokenFile: write(t, old, 0o600), Ready: func() { close(ready) }}
	inproc.Go(t, func(ctx context.Context) error { return Run(ctx, cfg, o) })
	<-ready
	get := func(token string) string {
		r, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address, nil)
		r.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		return fmt.Sprint(response.StatusCode, " ", response.Header.Get(outcomeHeader))
	}
	if got := get(old); got != "503 not-sent" {
		t.Errorf("with no cluster, got %q", got)
	}

	if err := os.WriteFile(o.TokenFile, []byte(fresh), 0o600); err != nil {
		t.Fatal(err)
	}
	inproc.Members(t, cfg)
	inproc.Go(t, func(ctx context.Context) error {
		return upstream.Run(ctx, cfg, upstream.Options{Handler: upstream.Async(func(_ context.Context, _ *upstream.Delivery, r upstream.Responder) { r.Reply(nil) })})
	})
	lan.Eventually(t, time.Minute, "the new token gets a reply", func() bool { return get(fresh) == "200 replied" })
	if got := get(old); got != "401 not-sent" {
		t.Errorf("with the old token, got %q", got)
	}
}
