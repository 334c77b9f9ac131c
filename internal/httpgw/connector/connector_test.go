package connector

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A bench is a connector and a server that notes what it is sent.
type bench struct {
	*httptest.Server
	t   *testing.T
	cfg config.Config
	log strings.Builder

	mu   sync.Mutex
	seen []string
}

// newBench answers the attempts with the handlers in turn, and the rest with the last.
// Its server is declared to deduplicate.
func newBench(t *testing.T, handlers ...http.HandlerFunc) *bench {
	b := &bench{t: t, cfg: config.Config{Connector: config.Connector{Timeout: 10 * time.Second, RetryFor: 20 * time.Second,
		Deduplicates: true, RetryStatuses: []int{408, 409, 429, 500, 502, 503}, Connections: 1024}}}
	b.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content, _ := io.ReadAll(r.Body)
		r.Header.Del("Content-Length")
		r.Header.Del("User-Agent")
		b.mu.Lock()
		handler := handlers[min(len(b.seen), len(handlers)-1)]
		b.seen = append(b.seen, fmt.Sprintf("%s %s %v %s", r.Method, r.RequestURI, r.Header, content))
		b.mu.Unlock()
		w.Header()["Date"], w.Header()["Content-Type"] = nil, nil
		handler(w, r)
	}))
	b.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(b.Close)
	return b
}

func (b *bench) connect() (*HTTP, error) {
	if b.URL == "" {
		b.Start()
	}
	b.cfg.Upstream.URL, _ = url.Parse(b.URL + "/v1?shop=7")
	return New(&b.cfg, zerolog.New(&b.log))
}

func (b *bench) open() *HTTP {
	b.t.Helper()
	c, err := b.connect()
	if err != nil {
		b.t.Fatal(err)
	}
	b.t.Cleanup(c.Close)
	return c
}

func (b *bench) startTLS() {
	b.StartTLS()
	b.cfg.Connector.CA = b.file("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: b.Certificate().Raw})))
}

// expect runs a request. The outcome's body must start with want.
func (b *bench) expect(ctx context.Context, q wire.Request, kind wire.AnswerKind, want string) {
	b.t.Helper()
	if got := b.open().Run(ctx, Call{Key: "sale-1", Request: q}); got.Kind != kind || !strings.HasPrefix(string(got.Body), want) {
		b.t.Errorf("%.80q gave kind %d, %.200q; want kind %d, %q", q.Body, got.Kind, got.Body, kind, want)
	}
}

func (b *bench) run(body string, kind wire.AnswerKind, want string) {
	b.t.Helper()
	b.expect(b.t.Context(), wire.Request{Body: []byte(body)}, kind, want)
}

func (b *bench) attempts() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.seen)
}

func (b *bench) file(name, text string) string {
	path := filepath.Join(b.t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		b.t.Fatal(err)
	}
	return path
}

func answer(status int, content string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, content)
	}
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func TestWhatPassesEachWay(t *testing.T) {
	b := newBench(t, answer(302, "moved", "Location", "/elsewhere", "Set-Cookie", "a=b", "Vary", "Accept", "Alt-Svc", "clear", "Understudy-Outcome", "rejected"))
	const request = "\x00http1 PUT /a%2Fb/c?x=%20\nstripe-account: a\nCookie: c\nConnection: x-hop\nX-Hop: 1\nProxy-Authorization: p\nX-Forwarded-For: till\n\n1,2"
	b.run(request, wire.Replied, "\x00http1 302\nLocation: /elsewhere\nSet-Cookie: a=b\nVary: Accept\n\nmoved")
	c := &b.cfg.Connector
	c.Authorization, c.RequestHeaders, c.ResponseHeaders = b.file("auth", "ours"), []string{"X-Forwarded-For"}, []string{"Alt-Svc"}
	b.run(request, wire.Replied, "\x00http1 302\nAlt-Svc: clear\nLocation: /elsewhere\nVary: Accept\n\nmoved")
	want := []string{
		"PUT /v1/a%2Fb/c?shop=7&x=%20 map[Cookie:[c] Idempotency-Key:[sale-1] Stripe-Account:[a]] 1,2",
		"PUT /v1/a%2Fb/c?shop=7&x=%20 map[Authorization:[ours] Cookie:[c] Idempotency-Key:[sale-1] Stripe-Account:[a] X-Forwarded-For:[till]] 1,2",
	}
	if got := b.attempts(); !slices.Equal(got, want) {
		t.Errorf("the server saw %q", got)
	}
}

func TestARefusalNamesItsHeader(t *testing.T) {
	b := newBench(t, answer(200, ""))
	b.run("\x00http1 GET /\nX-HTTP-Method-Override: POST\n\n", wire.Rejected, "the header X-Http-Method-Override")
	b.run("\x00http1 GET /\nx_original_url: /admin\n\n", wire.Rejected, "the header X-Original-Url")
	b.run("\x00http1 POST /\nIdempotency-Key: other\n\n", wire.Rejected, "the envelope's Idempotency-Key")
	b.expect(t.Context(), wire.Request{Head: []byte("\x00http1 GET /\n\n")}, wire.Rejected, "the HTTP connector takes no Head")
	b.saw(0)
}

func TestAPlainBodyIsPosted(t *testing.T) {
	b := newBench(t, answer(201, "done"), answer(402, "declined"))
	b.run(`{"a":1}`, wire.Replied, "done")
	b.run("a line", wire.Unknown, `the server answered 402: "declined"`)
	want := []string{
		`POST /v1?shop=7 map[Content-Type:[application/json] Idempotency-Key:[sale-1]] {"a":1}`,
		"POST /v1?shop=7 map[Content-Type:[application/octet-stream] Idempotency-Key:[sale-1]] a line",
	}
	if got := b.attempts(); !slices.Equal(got, want) {
		t.Errorf("the server saw %q", got)
	}
}

func TestMalformedRequestsNeverLeave(t *testing.T) {
	b := newBench(t, answer(200, ""))
	for _, line := range []string{
		"GET /..", "GET /a/../../b", "GET /%2e%2E/b", "GET /a%2f..%2f..", `GET /a\..\..`, "GET /..;x/b", "GET /%252e%252e/", "GET /..%00/", "GET /..%20/",
		"GET " + b.Listener.Addr().String(), "GET http://" + b.Listener.Addr().String() + "/", "GET @x/", "GET *", "GET /a b", "GET /%zz", "GET ", "GET",
		"CONNECT /", "TRACE /", "G(T /", "GET /\nno colon", "GET /\nAccept: a\rb", "GET /\r",
	} {
		b.run("\x00http1 "+line+"\n\n", wire.Rejected, "")
	}
	b.run("\x00http2 GET /\n\n", wire.Rejected, "it is not an envelope of version 1")
	b.run("\x00http1 GET /\r\n\r\n", wire.Rejected, "the envelope has no empty line")
	c, _ := b.connect()
	for _, key := range []string{"a\r\nb", " a", "é"} {
		if kind := c.Run(t.Context(), Call{Key: key}).Kind; kind != wire.Rejected {
			t.Errorf("the key %q gave kind %d", key, kind)
		}
	}
	if got := b.attempts(); len(got) > 0 {
		t.Errorf("the server saw %q", got)
	}
}

func FuzzResolve(f *testing.F) {
	for _, target := range []string{"/", "//x/y", "/a..b/.../c?d=../e", "/%2e/", "/100%25", "/?"} {
		f.Add(target)
	}
	base := &url.URL{Scheme: "https", Host: "pay.example.com", Path: "/v1"}
	f.Fuzz(func(t *testing.T, target string) {
		u, err := resolve(base, target)
		if err != nil {
			return
		}
		sent, err := url.Parse(u.String())
		if err != nil || sent.Host != base.Host || sent.User != nil || !strings.HasPrefix(path.Clean(sent.Path)+"/", "/v1/") {
			t.Errorf("%q leads to %v (%v)", target, u, err)
		}
	})
}

func TestSetbacksAreRetriedUnchanged(t *testing.T) {
	for name, setback := range map[string]http.HandlerFunc{
		"408": answer(408, ""), "409": answer(409, ""), "429": answer(429, ""), "500": answer(500, "secret"), "503": answer(503, "", "Retry-After", "soon"),
		"hang":    hang,
		"reset":   func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"cut off": answer(200, "secret", "Content-Length", "100"),
		"not HTTP": func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, "secret\r\n")
			conn.Close()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBench(t, setback, setback, answer(200, "done"))
			b.cfg.Connector.Timeout = 300 * time.Millisecond
			b.run("secret", wire.Replied, "done")
			if got := b.attempts(); len(got) < 3 || len(slices.Compact(got)) != 1 {
				t.Errorf("the server saw %q", b.attempts())
			}
			if log := b.log.String(); log == "" || strings.Contains(log, "secret") || strings.Contains(log, "sale-1") || strings.Contains(log, "shop") {
				t.Errorf("the log is %q", log)
			}
		})
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	t.Parallel()
	began := time.Now()
	newBench(t, answer(429, "", "Retry-After", "1"), answer(200, "done")).run("", wire.Replied, "done")
	if took := time.Since(began); took < time.Second {
		t.Errorf("it came back after %v", took)
	}
	for _, late := range []string{"3600", "99999999999999999999", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat), "Fri, 31 Dec 9999 23:59:59 GMT"} {
		newBench(t, answer(503, "", "Retry-After", late), answer(200, "")).run("", wire.Unknown, "given up after attempt 1: the server answered 503")
	}
}

func TestRetriesEnd(t *testing.T) {
	t.Parallel()
	b := newBench(t, answer(503, ""))
	b.cfg.Connector.RetryFor = 300 * time.Millisecond
	b.run("", wire.Unknown, "given up")
	if n := len(b.attempts()); n > 6 {
		t.Errorf("%d attempts show no backoff", n)
	}

	newBench(t, answer(503, "", "Retry-After", "10"), answer(200, "")).
		expect(t.Context(), wire.Request{Deadline: time.Now().Add(9 * time.Second).UnixNano()}, wire.Unknown, "given up after attempt 1: the server answered 503")

	ctx, depose := context.WithCancel(t.Context())
	b = newBench(t, func(w http.ResponseWriter, r *http.Request) { depose(); hang(w, r) }, answer(200, ""))
	b.expect(ctx, wire.Request{}, wire.Unknown, "")
	if len(b.attempts()) != 1 {
		t.Errorf("once cancelled, it went on to %q", b.attempts())
	}
}

func TestASlowConnectionSendsNothingLate(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		b := newBench(t, answer(200, ""))
		deadline := time.Now().Add(100 * time.Millisecond)
		b.EnableHTTP2, b.TLS = http2, &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			time.Sleep(time.Until(deadline))
			return nil, nil
		}}
		b.startTLS()
		b.expect(t.Context(), wire.Request{Deadline: deadline.UnixNano()}, wire.Unknown, "given up after attempt 1: its deadline passed")
		b.Close()
		if len(b.attempts()) > 0 {
			t.Errorf("HTTP/2 %v: the server saw %q", http2, b.attempts())
		}
	}
}

func TestABrokenConnectionRepeatsNothingLate(t *testing.T) {
	deadline := time.Now().Add(500 * time.Millisecond)
	b := newBench(t, answer(200, ""), func(http.ResponseWriter, *http.Request) {
		time.Sleep(time.Until(deadline))
		panic(http.ErrAbortHandler)
	}, answer(200, ""))
	c, err := b.connect()
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	c.Run(t.Context(), Call{Key: "sale-1"})
	if kind := c.Run(t.Context(), Call{Key: "sale-2", Request: wire.Request{Deadline: deadline.UnixNano()}}).Kind; kind != wire.Unknown || len(b.attempts()) > 2 {
		t.Errorf("kind %d, after %q", kind, b.attempts())
	}
}

func TestARequestThatIsHeldAfterItsWaitForAConnectionIsNotSent(t *testing.T) {
	arrived, release := make(chan struct{}), make(chan struct{})
	b := newBench(t, func(http.ResponseWriter, *http.Request) {
		close(arrived)
		<-release
	}, answer(200, "paid"))
	b.cfg.Connector.Connections, b.cfg.Connector.Deduplicates = 1, false
	c := b.open()
	held := Call{Key: "held", Held: func() bool { return true }, BeforeRetry: func(context.Context, time.Duration) error { return ErrYield }}
	if got := c.Run(t.Context(), held); !got.Yielded || !got.NeverLeft {
		t.Errorf("after a dial: %+v", got)
	}

	go c.Run(t.Context(), Call{Key: "first"})
	<-arrived
	// The only connection comes free once the next call is seen to wait for it.
	go func() {
		for waiting := false; !waiting; time.Sleep(time.Millisecond) {
			stacks := make([]byte, 1<<20)
			waiting = strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "(*pool).await")
		}
		close(release)
	}()
	if got := c.Run(t.Context(), held); !got.Yielded || !got.NeverLeft || len(b.attempts()) != 1 {
		t.Errorf("after a wait: %+v, and the server saw %q", got, b.attempts())
	}
}

func TestAnOversizeResponseIsAnOutcome(t *testing.T) {
	b := newBench(t, answer(200, strings.Repeat("x", wire.MaxBody)), answer(200, strings.Repeat("x", wire.MaxBody+1)), answer(200, "", "Content-Length", "5000000"))
	b.run("", wire.Replied, "xxx")
	b.run("", wire.Unknown, "the server answered 200, but its response cannot be passed on")
	b.run("\x00http1 HEAD /\n\n", wire.Replied, "\x00http1 200\nContent-Length: 5000000\n\n")
	if n := len(b.attempts()); n != 3 {
		t.Errorf("%d attempts", n)
	}
}

func TestCredentials(t *testing.T) {
	b := newBench(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.Proto, " ", len(r.TLS.PeerCertificates), " ", r.Header["Authorization"])
	})
	b.TLS, b.EnableHTTP2 = &tls.Config{ClientAuth: tls.RequestClientCert}, true
	b.StartTLS()
	c := &b.cfg.Connector
	c.RetryFor = time.Second
	b.expect(t.Context(), wire.Request{Deadline: 1}, wire.Unknown, "given up after attempt 1: tls: failed to verify")

	key, err := x509.MarshalPKCS8PrivateKey(b.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	saved := func(kind string, der []byte) string { // It saves as an editor on Windows would.
		return "\uFEFF" + strings.ReplaceAll(string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})), "\n", "\r\n")
	}
	c.CA, c.RetryFor = b.file("ca.pem", saved("CERTIFICATE", b.Certificate().Raw)), 20*time.Second
	b.run("\x00http1 GET /\nAuthorization: the caller's\n\n", wire.Replied, "\x00http1 200\n\nHTTP/2.0 0 [the caller's]")
	c.Certificate, c.Key, c.Authorization = c.CA, b.file("key.pem", saved("PRIVATE KEY", key)), b.file("auth", "\uFEFFBearer ours\r\n")
	b.run("\x00http1 GET /\nAuthorization: the caller's\n\n", wire.Replied, "\x00http1 200\n\nHTTP/2.0 1 [Bearer ours]")

	refuses := func(want string) {
		t.Helper()
		if _, err := b.connect(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	c.Authorization = b.file("auth", "one\ntwo")
	refuses("one line")
	if err := os.Chmod(c.Key, 0o644); err != nil {
		t.Fatal(err)
	}
	refuses("chmod 600")
	c.CA = c.Authorization
	refuses("connector.ca")
}

func TestAnEscapedSlashStaysEscaped(t *testing.T) {
	for given, want := range map[string]string{"auth0|a%2Fb": "auth0%7Ca%2Fb", "{a%2fb}": "%7Ba%2fb%7D", "é%2F%3B;[1]": "%C3%A9%2F%3B;[1]"} {
		b := newBench(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.RequestURI) })
		b.Start()
		b.URL += "/" + given // The same holds for upstream.url.
		b.run("\x00http1 DELETE /"+given+"\n\n", wire.Replied, "\x00http1 200\n\n/"+want+"/v1/"+want+"?")
		b.run("plain", wire.Replied, "/"+want+"/v1?")
	}
}

// A server that follows CGI would take such a header for the gateway's, and so for another terminal's key.
func TestNoOtherSpellingOfAWithheldHeaderPasses(t *testing.T) {
	b := newBench(t, answer(200, ""))
	b.cfg.Connector.RequestHeaders = []string{"Idempotency_key"}
	call := callOf("\x00http1 POST /\nIdempotency_Key: till-8/sale-1\nidempotency.key: till-8/sale-1\n" +
		"Content_Length: 0\nTransfer_Encoding: chunked\nProxy_Authorization: p\nX.Real_IP: till\nShop_Id: 7\n\n")
	call.Scope = "till-7"
	b.open().Run(t.Context(), call)
	want := []string{"POST /v1?shop=7 map[Idempotency-Key:[till-7/sale-1] Shop_id:[7]] "}
	if got := b.attempts(); !slices.Equal(got, want) {
		t.Errorf("the server saw %q", got)
	}
}
