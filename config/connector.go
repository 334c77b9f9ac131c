package config

import (
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Connector is how the nodes call the HTTP server at upstream.url.
type Connector struct {
	Timeout     time.Duration // Of one attempt.
	RetryFor    time.Duration // From the first attempt until the outcome is unknown.
	Connections int

	// Absolute paths, or empty.
	CA, Certificate, Key string
	Authorization        string // Holds the value of that header.

	// The headers that pass, in canonical form.
	RequestHeaders, ResponseHeaders []string
}

// String returns the upstream's address, or its URL without the query, which may
// hold a secret.
func (u Upstream) String() string {
	if u.URL == nil {
		return u.Address.String()
	}
	shown := *u.URL
	shown.RawQuery = ""
	return shown.String()
}

// IsHTTP reports whether the upstream is an HTTP or HTTPS server.
func (u Upstream) IsHTTP() bool {
	return u.URL != nil && (u.URL.Scheme == "http" || u.URL.Scheme == "https")
}

var (
	requestHeaders = []string{"Accept", "Accept-Language", "Authorization", "Content-Encoding", "Content-Type",
		"If-Match", "If-None-Match", "Traceparent", "X-Request-Id"}
	responseHeaders = []string{"Allow", "Cache-Control", "Content-Disposition", "Content-Encoding", "Content-Language", "Content-Type",
		"Etag", "Idempotent-Replayed", "Last-Modified", "Location", "Retry-After", "Www-Authenticate", "X-Request-Id"}
	// ownHeaders belong to one connection, or to the gateway.
	ownHeaders = []string{"Connection", "Content-Length", "Expect", "Host", "Idempotency-Key", "Keep-Alive", "Proxy-Authorization",
		"Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Understudy-Outcome", "Upgrade"}
)

type connectorFile struct {
	Timeout         value    `toml:"timeout"`
	RetryFor        value    `toml:"retry_for"`
	Connections     value    `toml:"connections"`
	CA              value    `toml:"ca"`
	Certificate     value    `toml:"certificate"`
	Key             value    `toml:"key"`
	Authorization   value    `toml:"authorization_file"`
	RequestHeaders  []string `toml:"request_headers"`
	ResponseHeaders []string `toml:"response_headers"`
}

// upstream reads where requests go: to an address, or through a connector to a URL.
func (f *file) upstream(k *checker) (u Upstream) {
	switch address, location := f.Upstream.Address, f.Upstream.URL; {
	case location == "" && strings.Contains(string(address), "://"):
		k.fail("upstream.address", "this is a URL: write it as upstream.url")
	case location == "":
		u.Address = k.host("upstream.address", address)
	case address != "":
		k.fail("upstream.url", "upstream.address is set too: keep one of them")
	default:
		u.URL = k.url("upstream.url", location)
	}
	return u
}

// url quotes nothing, since a mistaken URL may hold a password.
func (k *checker) url(key string, v value) *url.URL {
	u, err := url.Parse(string(v))
	switch {
	case err != nil || u.Scheme == "" || u.Hostname() == "" || strings.ContainsAny(string(v), " #"):
		k.fail(key, `not a URL: write one such as "https://pay.example.com/v1", with no space or #`)
	case u.User != nil:
		k.fail(key, "it holds a user name, and every host can read this file: use connector.authorization_file")
	default:
		if port := u.Port(); port != "" {
			k.number(key, value(port), 1, 1, 65535)
		}
		return u
	}
	return nil
}

func (f *file) connector(k *checker, u Upstream) Connector {
	from := &f.Connector
	if !u.IsHTTP() {
		urlAtFault := u.URL == nil && f.Upstream.URL != ""
		if !reflect.ValueOf(*from).IsZero() && !urlAtFault {
			k.fail("connector", "it has no effect here: remove the table, or set upstream.url to an http or https URL")
		}
		return Connector{}
	}
	path := func(v value) string {
		if v == "" {
			return ""
		}
		return credential(k.path(string(v)))
	}
	c := Connector{
		Timeout:     k.duration("connector.timeout", from.Timeout, 10*time.Second),
		RetryFor:    k.duration("connector.retry_for", from.RetryFor, time.Minute),
		Connections: int(k.number("connector.connections", from.Connections, 1024, 1, 65535)),
		CA:          path(from.CA), Certificate: path(from.Certificate), Key: path(from.Key), Authorization: path(from.Authorization),
		RequestHeaders:  k.headers("connector.request_headers", requestHeaders, from.RequestHeaders),
		ResponseHeaders: k.headers("connector.response_headers", responseHeaders, from.ResponseHeaders),
	}
	if c.Timeout <= 0 {
		k.fail("connector.timeout", `%v leaves no time for an answer: use a duration such as "10s"`, c.Timeout)
	}
	if c.RetryFor < c.Timeout {
		k.fail("connector.retry_for", "%v would cut the first attempt short: make it at least connector.timeout (%v)", c.RetryFor, c.Timeout)
	}
	if (c.Certificate == "") != (c.Key == "") {
		k.fail("connector.certificate", "it goes together with connector.key: set both, or neither")
	}
	if u.URL.Scheme != "https" && (c.CA != "" || c.Certificate != "") {
		k.fail("upstream.url", "connector.ca and connector.certificate need TLS: use https://, or remove them")
	}
	return c
}

func (k *checker) headers(key string, usual, more []string) []string {
	names := slices.Clone(usual)
	for _, name := range more {
		switch canonical := http.CanonicalHeaderKey(name); {
		case !httpguts.ValidHeaderFieldName(name) || strings.Contains(name, "*"):
			k.fail(key, `%q is not a header's name: list whole names, such as "X-Merchant-Id"`, name)
		case slices.Contains(ownHeaders, canonical):
			k.fail(key, "the gateway sets %s itself: remove it", canonical)
		case !slices.Contains(names, canonical):
			names = append(names, canonical)
		}
	}
	return names
}
