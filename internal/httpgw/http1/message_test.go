package http1

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
)

// fields maps header lines to whether a message that has them, and two bytes of content, is simple.
var fields = map[string]bool{
	"Content-Length: 2":                           true,
	"content-length:\t2 \r\nA: 1\r\nB:\r\na: 2":   true,
	"Content-Length: 2\r\nConnection: Keep-Alive": true,
	"Content-Length: 2\r\nA: caf\xe9\xa0":         true,

	"Content-Length: 3":                               false,
	"Content-Length: +2":                              false,
	"Content-Length: 2, 2":                            false,
	"Content-Length : 2":                              false,
	"Content-Length: 2\r\nContent-Length: 2":          false,
	"Content-Length: 2\r\nTransfer-Encoding: chunked": false,
	"Content-Length: 2\r\nConnection: close":          false,
	"Content-Length: 2\r\nExpect: 100-continue":       false,
	"Content-Length: 2\r\nPragma: no-cache":           false,
	"Content-Length: 2\r\nTrailer: A":                 false,
	"Content-Length: 2\r\nA: 1\r\n folded: 2":         false,
	"A: 1\nContent-Length: 2":                         false,
	"A: 1\rContent-Length: 2":                         false,
	"Content-Length: 2\r\nA: \x00":                    false,
	"Content-Length: 2\r\n: 1":                        false,
}

func request(fields string) string {
	return "POST /a%2Fb?c HTTP/1.1\r\nHost: h\r\n" + fields + "\r\n\r\nhi"
}
func response(fields string) string { return "HTTP/1.1 402 Pay\r\n" + fields + "\r\n\r\nhi" }

func TestWhatIsSimple(t *testing.T) {
	for lines, simple := range fields {
		r, size := new(ResponseParser).Parse([]byte(response(lines)), http.MethodGet)
		if r != nil {
			r.Body.Close()
		}
		if asRequest := new(exchange).begin([]byte(request(lines))) > 0; asRequest != simple || size > 0 != simple {
			t.Errorf("%q is simple in a request: %v; in a response: %v", lines, asRequest, size > 0)
		}
	}
}

func describe(body io.Reader, parts ...any) string {
	content, err := io.ReadAll(body)
	return fmt.Sprintf("%#v %q %v", parts, content, err)
}

func FuzzASimpleRequestIsWhatNetHTTPReads(f *testing.F) {
	for lines := range fields {
		f.Add(request(lines))
		f.Add(request("Host: other\r\n" + lines))
	}
	for _, line := range []string{"GET / HTTP/1.0", "GET //a HTTP/1.1", "GET /% HTTP/1.1", "GET /a\tb HTTP/1.1", "GET / HTTP/1.1 ", "GET http://a/ HTTP/1.1"} {
		f.Add(line + "\r\nHost: h\r\n\r\n")
	}
	f.Fuzz(func(t *testing.T, text string) {
		var x exchange
		x.begin([]byte(request("Content-Length: 2\r\nEarlier: 1")))
		size := x.begin([]byte(text))
		if size == 0 {
			return
		}
		in := bufio.NewReader(strings.NewReader(text))
		theirs, err := http.ReadRequest(in)
		if err != nil {
			t.Fatal(err)
		}
		all := func(r *http.Request) string {
			return describe(r.Body, r.Method, *r.URL, r.Proto, r.Host, r.Header, r.ContentLength, r.Close, r.Trailer)
		}
		if got, want := all(&x.request)+text[size:], all(theirs)+rest(in); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	})
}

func rest(in io.Reader) string {
	left, _ := io.ReadAll(in)
	return string(left)
}

func FuzzASimpleResponseIsWhatNetHTTPReads(f *testing.F) {
	for lines := range fields {
		f.Add(response(lines), false)
		f.Add(response(lines), true)
	}
	for _, line := range []string{"1.1 200", "1.0 200 OK", "1.1 204 No", "1.1 304 Same", "1.1 103 Hint", "1.1 +20", "1.1 2000", "1.1  200"} {
		f.Add("HTTP/"+line+"\r\nContent-Length: 2\r\n\r\nhi", false)
	}
	f.Fuzz(func(t *testing.T, text string, head bool) {
		method := map[bool]string{false: http.MethodPost, true: http.MethodHead}[head]
		ours, size := new(ResponseParser).Parse([]byte(text), method)
		if ours == nil {
			return
		}
		defer ours.Body.Close()
		in := bufio.NewReader(strings.NewReader(text))
		theirs, err := http.ReadResponse(in, &http.Request{Method: method})
		if err != nil {
			t.Fatal(err)
		}
		defer theirs.Body.Close()
		all := func(r *http.Response) string {
			return describe(r.Body, r.StatusCode, r.Header, r.ContentLength, r.Close)
		}
		if got, want := all(ours)+text[size:], all(theirs)+rest(in); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	})
}

func TestARequestIsWrittenAsNetHTTPWritesIt(t *testing.T) {
	for _, method := range []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "PURGE"} {
		for _, content := range []string{"", "hi"} {
			for _, agents := range [][]string{{""}, {"a", "b"}} {
				h := http.Header{"User-Agent": agents, "Z": {"1", "", "2"}, "A": {"x\r\nInjected: y"}}
				r := &http.Request{Method: method, URL: &url.URL{Host: "h:1", Path: "/a", RawQuery: "b"}, Header: h, Body: http.NoBody}
				if content != "" {
					r.Body, r.ContentLength = io.NopCloser(strings.NewReader(content)), int64(len(content))
				}
				var want bytes.Buffer
				if err := r.Write(&want); err != nil {
					t.Fatal(err)
				}
				if got := AppendRequest(nil, method, "/a?b", "h:1", h, []byte(content)); string(got) != want.String() {
					t.Errorf("got  %q\nwant %q", got, want.String())
				}
			}
		}
	}
}
