package connector

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/understudy-ha/understudy/internal/httpgw/envelope"
	"github.com/understudy-ha/understudy/internal/textfile"
)

// A call is one request to the server, the same in every attempt.
type call struct {
	request   http.Request
	content   []byte
	enveloped bool // So its reply is too.
}

// prepare turns a body into a call. Its errors are rejections, so they depend on
// nothing but the body, the key and the cluster's file.
func (c *HTTP) prepare(body []byte, key string) (*call, error) {
	if !textfile.Printable(key) || strings.TrimSpace(key) != key {
		return nil, errors.New("the key is not printable ASCII, or has a space at an end")
	}
	k := &call{enveloped: envelope.Is(body)}
	r := &k.request
	r.Method, r.URL, r.Header = http.MethodPost, c.base, http.Header{}
	if k.enveloped {
		line, content, err := envelope.Open(body, r.Header, c.cfg.RequestHeaders)
		if err != nil {
			return nil, err
		}
		method, target, _ := strings.Cut(line, " ")
		if !httpguts.ValidHeaderFieldName(method) || strings.EqualFold(method, http.MethodConnect) || strings.EqualFold(method, http.MethodTrace) {
			return nil, errors.New("the method is not one that the connector sends") // TRACE would echo its credentials.
		}
		r.URL, err = resolve(c.base, target)
		if err != nil {
			return nil, err
		}
		r.Method, body = method, content
	} else if json.Valid(body) {
		r.Header.Set("Content-Type", "application/json")
	} else {
		r.Header.Set("Content-Type", "application/octet-stream")
	}
	r.Header["Idempotency-Key"] = []string{key}
	if c.authorization != nil {
		r.Header["Authorization"] = c.authorization
	}
	if r.Header["User-Agent"] == nil {
		r.Header["User-Agent"] = userAgent
	}
	// The transport may go on reading after the response, when body has been reused.
	k.content = bytes.Clone(body)
	r.ContentLength, r.GetBody = int64(len(body)), k.body
	return k, nil
}

func (k *call) body() (io.ReadCloser, error) {
	if len(k.content) == 0 {
		return http.NoBody, nil
	}
	return io.NopCloser(bytes.NewReader(k.content)), nil
}

// resolve puts a target below the base URL, whose scheme, host and query stay.
func resolve(base *url.URL, target string) (*url.URL, error) {
	if target == "/" {
		return base, nil
	}
	given, err := url.ParseRequestURI(target)
	if err != nil || target[0] != '/' || strings.ContainsAny(target, " #") {
		return nil, errors.New("the target is not a path, with or without a query")
	}
	if climbs(given.Path, 2) {
		return nil, errors.New("the path could lead outside upstream.url")
	}
	u := *base
	if given.Path != "/" {
		u.Path = strings.TrimSuffix(base.Path, "/") + given.Path
		u.RawPath = strings.TrimSuffix(base.EscapedPath(), "/") + given.EscapedPath()
	}
	if u.RawQuery != "" && given.RawQuery != "" {
		u.RawQuery += "&"
	}
	u.RawQuery += given.RawQuery
	return &u, nil
}

// climbs reports whether any server might read ".." in a decoded path. Some take
// a backslash for a slash, drop what follows a semicolon or a control character,
// trim spaces, or decode more than once.
func climbs(path string, decodings int) bool {
	for segment := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' || r == '\\' }) {
		if end := strings.IndexFunc(segment, func(r rune) bool { return r < ' ' || strings.ContainsRune(";?#", r) }); end >= 0 &&
			strings.TrimSpace(segment[:end]) == ".." || strings.TrimSpace(segment) == ".." {
			return true
		}
		if again, err := url.PathUnescape(segment); err == nil && again != segment && (decodings == 0 || climbs(again, decodings-1)) {
			return true
		}
	}
	return false
}
