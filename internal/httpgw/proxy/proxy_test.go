package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/understudy-ha/understudy/terminal"
)

type fakeGateway struct {
	reply     string
	err, down error
	sent      []string
	last      terminal.Request
}

func (g *fakeGateway) Reachable() error { return g.down }

func (g *fakeGateway) Do(_ context.Context, r terminal.Request, _ []byte) ([]byte, error) {
	g.last = r
	g.sent = append(g.sent, r.Key+"|"+string(r.Body))
	return []byte(g.reply), g.err
}

func newTestHandler(g gateway) *handler {
	return &handler{gateway: g, timeout: time.Minute, slots: make(chan struct{}, 1), enveloping: true}
}

func ask(h *handler, method, url, content string, header ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, url, strings.NewReader(content)), httptest.NewRecorder()
	for pair := range slices.Chunk(header, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	h.ServeHTTP(w, r)
	return w
}

func verdict(w *httptest.ResponseRecorder) string {
	return fmt.Sprint(w.Code, " ", w.Header().Values(outcomeHeader))
}

const (
	here      = "http://localhost:8080/"
	keyHeader = "Idempotency-Key"
)

func TestARequestAndItsResponsePass(t *testing.T) {
	g := &fakeGateway{reply: "\x00http1 422\nLocation: /c/1\nUnderstudy-Outcome: rejected\n\n<b>"}
	w := ask(newTestHandler(g), "PATCH", here+"a%2Fb?c=d", "content", keyHeader, "k", "Content-Type", "text/csv", "Stripe-Account", "a", "Proxy-Authorization", "p")
	if want := []string{"k|\x00http1 PATCH /a%2Fb?c=d\nContent-Type: text/csv\nStripe-Account: a\n\ncontent"}; !slices.Equal(g.sent, want) {
		t.Errorf("it sent %q", g.sent)
	}
	if h := w.Header(); verdict(w) != "422 [replied]" || h.Get("Location") != "/c/1" || h.Get("Content-Type") != octets[0] || w.Body.String() != "<b>" {
		t.Errorf("it answered %d, %v, %q", w.Code, h, w.Body)
	}
}

func TestOnlyAHeadResponseKeepsTheServersLength(t *testing.T) {
	g := &fakeGateway{reply: "\x00http1 200\nContent-Length: 450\n\n"}
	for method, want := range map[string]string{"HEAD": "450", "GET": ""} {
		if got := ask(newTestHandler(g), method, here, "").Header().Get("Content-Length"); got != want {
			t.Errorf("%s: the length is %q, want %q", method, got, want)
		}
	}
}

func TestOutcomesAreDistinct(t *testing.T) {
	for _, c := range []struct {
		gateway fakeGateway
		want    string
	}{
		{fakeGateway{down: errors.New("no primary")}, "503 [not-sent]"},
		{fakeGateway{err: fmt.Errorf("%w: %w", terminal.ErrNotSent, context.DeadlineExceeded)}, "503 [not-sent]"},
		{fakeGateway{err: terminal.ErrRejected}, "422 [rejected]"},
		{fakeGateway{err: terminal.ErrUnknown}, "504 [unknown]"},
		{fakeGateway{err: fmt.Errorf("%w: %w", terminal.ErrUnknown, context.DeadlineExceeded)}, "504 [unknown]"},
		{fakeGateway{reply: "\x00http1 99\nLocation: /\n\n"}, "502 [unknown]"},
	} {
		w := ask(newTestHandler(&c.gateway), "POST", here, "", keyHeader, "k")
		var p problem
		if err := json.Unmarshal(w.Body.Bytes(), &p); err != nil || verdict(w) != c.want || fmt.Sprintf("%d [%s]", p.Status, p.Outcome) != c.want || w.Header()["Location"] != nil {
			t.Errorf("%+v gave %s, %s", c.gateway, verdict(w), w.Body)
		}
		if c.gateway.down != nil && c.gateway.sent != nil {
			t.Error("it sent what it calls not sent")
		}
	}
}

// A heldGateway has no outcome until it is released, as under a connector's halt.
type heldGateway struct{ release chan struct{} }

func (heldGateway) Reachable() error { return nil }

func (g heldGateway) Do(ctx context.Context, _ terminal.Request, _ []byte) ([]byte, error) {
	select {
	case <-g.release:
		return nil, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("%w: %w", terminal.ErrUnknown, ctx.Err())
	}
}

// It still holds a stream, and callers' retries would use up the cluster's.
func TestARequestThatTimedOutKeepsItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := heldGateway{make(chan struct{})}
		h := newTestHandler(g)
		expect := func(want, detail string) {
			t.Helper()
			if w := ask(h, "POST", here, "", keyHeader, "k"); verdict(w) != want || !strings.Contains(w.Body.String(), detail) {
				t.Errorf("got %s, %s; want %s", verdict(w), w.Body, want)
			}
		}
		expect("504 [unknown]", "--timeout")
		expect("503 [not-sent]", "--max-requests")
		close(g.release)
		synctest.Wait()
		expect("200 [replied]", "")
	})
}

func TestWhatIsAdmitted(t *testing.T) {
	const token = "0123456789abcdef"
	for _, c := range []struct {
		token, method, url, content string
		header                      []string
		status                      int
	}{
		{"", "GET", here, "", nil, 200},
		{"", "HEAD", "http://[::1]/", "", nil, 200},
		{"", "GET", "http://127.0.0.1:1/", "", []string{"Sec-Fetch-Site", "none"}, 200},
		{"", "POST", here, "", nil, 400},
		{"", "PUT", here, "", nil, 400},
		{"", "DELETE", here, "", nil, 400},
		{"", "GET", here, "content", nil, 400},
		{"", "POST", here, "", []string{keyHeader, ""}, 400},
		{"", "POST", here, "", []string{keyHeader, "a", keyHeader, "b"}, 400},
		{"", "POST", here, "", []string{keyHeader, strings.Repeat("k", 255)}, 200},
		{"", "POST", here, "", []string{keyHeader, strings.Repeat("k", 256)}, 400},
		{"", "POST", here, strings.Repeat("x", terminal.MaxBody), []string{keyHeader, "k"}, 413},
		{"", "GET", "http://rebound.example:8080/", "", nil, 403},
		{"", "GET", "http://localhost.example/", "", nil, 403},
		{"", "GET", "http://0.0.0.0:8080/", "", nil, 403},
		{"", "GET", here, "", []string{"Sec-Fetch-Site", "cross-site"}, 403},
		{"", "GET", here, "", []string{"Sec-Fetch-Site", "same-site"}, 403},
		{"", "GET", here, "", []string{"Referer", "http://page.example/"}, 403},
		{"", "GET", here, "", []string{"Sec-Fetch-Site", "none", "Cookie", "a=b"}, 403},
		{"", "GET", here, "", []string{"Cookie", "a=b"}, 200},
		{"", "OPTIONS", here, "", []string{"Origin", "null"}, 403},
		{token, "GET", "http://gateway.example/", "", []string{"Authorization", "bearer " + token}, 200},
		{token, "GET", here, "", nil, 401},
		{token, "GET", here, "", []string{"Authorization", "Bearer " + token[1:]}, 401},
		{token, "GET", here, "", []string{"Authorization", "Basic " + token}, 401},
	} {
		g := &fakeGateway{}
		h := newTestHandler(g)
		if c.token != "" {
			h.guard.token = func() []byte { return []byte(c.token) }
		}
		w := ask(h, c.method, c.url, c.content, c.header...)
		if admitted := c.status == 200; w.Code != c.status || admitted != (g.sent != nil) || admitted == (w.Header().Get(outcomeHeader) == "not-sent") {
			t.Errorf("%s %s %.40q gave %s, and sent %d", c.method, c.url, c.header, verdict(w), len(g.sent))
		}
		if strings.Contains(fmt.Sprint(g.sent), token) {
			t.Errorf("the token was passed on: %q", g.sent)
		}
	}
}

func TestANativeHandlerGetsTheHeadBesideTheContent(t *testing.T) {
	g := &fakeGateway{}
	h := newTestHandler(g)
	h.enveloping = false
	content := strings.Repeat("x", terminal.MaxBody)
	w := ask(h, "POST", here+"refunds?charge=7", content, keyHeader, "k", "Stripe-Account", "a")
	if verdict(w) != "200 [replied]" || string(g.last.Body) != content || string(g.last.Head) != "\x00http1 POST /refunds?charge=7\nStripe-Account: a\n\n" {
		t.Errorf("it answered %s, and sent %q with %d bytes", verdict(w), g.last.Head, len(g.last.Body))
	}
	if w := ask(h, "GET", here, "", "X-Pad", strings.Repeat("x", terminal.MaxHead)); verdict(w) != "413 [not-sent]" {
		t.Errorf("too large a head gave %s", verdict(w))
	}
}

func TestARetryHasTheSameFingerprintAndNothingElseDoes(t *testing.T) {
	for _, enveloping := range []bool{false, true} {
		g := &fakeGateway{}
		h := newTestHandler(g)
		h.enveloping = enveloping
		send := func(method, target, content string, header ...string) uint64 {
			ask(h, method, here+target, content, append(header, keyHeader, "k")...)
			if !g.last.Once {
				t.Error("a request with a key does not ask to run once")
			}
			return g.last.Fingerprint
		}
		sale := send("POST", "charges", "450")
		if send("POST", "charges", "450", "Traceparent", "t", "X-B3-Spanid", "s", "X-Request-Id", "r", "User-Agent", "u", "Date", "d", "Connection", "close") != sale {
			t.Error("a retry has another fingerprint")
		}
		for i, other := range []uint64{
			send("PUT", "charges", "450"), send("POST", "refunds", "450"), send("POST", "charges?a", "450"), send("POST", "charges", "451"),
			send("POST", "charges", "450", "Authorization", "a"), send("POST", "charges", "450", "Cookie", "a"), send("POST", "charges", "450", "X-Api-Key", "a"),
		} {
			if other == sale {
				t.Errorf("request %d passes for a retry", i)
			}
		}
		ask(h, "GET", here, "")
		if g.last.Once {
			t.Error("a request with no key asks to run once")
		}
	}
}

func TestATrailerIsRefusedByName(t *testing.T) {
	g := &fakeGateway{}
	r, w := httptest.NewRequest(http.MethodGet, here, nil), httptest.NewRecorder()
	r.Trailer = http.Header{"Content-Digest": {"x"}}
	newTestHandler(g).ServeHTTP(w, r)
	if verdict(w) != "400 [not-sent]" || !strings.Contains(w.Body.String(), "Content-Digest") || g.sent != nil {
		t.Errorf("it answered %s, %s", verdict(w), w.Body)
	}
}

func TestAnEscapedSlashIsNotTakenForASlash(t *testing.T) {
	g := &fakeGateway{}
	h := newTestHandler(g)
	h.enveloping = false
	ask(h, "DELETE", here+"users/auth0|a%2Fb?c=|", "", keyHeader, "k")
	escaped := g.last
	if want := "\x00http1 DELETE /users/auth0%7Ca%2Fb?c=|\n\n"; string(escaped.Head) != want {
		t.Errorf("it sent %q", escaped.Head)
	}
	ask(h, "DELETE", here+"users/auth0|a/b?c=|", "", keyHeader, "k")
	if g.last.Fingerprint == escaped.Fingerprint {
		t.Error("another path passes for a retry")
	}
}

// The request has run, and every retry would get the same stored reply.
func TestAnOddReplyStillReachesTheCaller(t *testing.T) {
	for head, want := range map[string]string{"201\nX Ref: 7\nno colon\nA: \x00": "201 [replied]", "799": "799 [replied]"} {
		w := ask(newTestHandler(&fakeGateway{reply: "\x00http1 " + head + "\nLocation: /c/1\n\npaid"}), "POST", here, "", keyHeader, "k")
		if verdict(w) != want || w.Header().Get("Location") != "/c/1" || w.Header()["A"] != nil || w.Body.String() != "paid" {
			t.Errorf("%q gave %s, %v, %s", head, verdict(w), w.Header(), w.Body)
		}
	}
}
