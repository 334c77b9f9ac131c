package config

import (
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/understudy-ha/understudy/internal/httpgw/envelope"
	"github.com/understudy-ha/understudy/internal/textfile"
)

// Connector is how the nodes call the server at upstream.url. All but Deduplicates
// is for an HTTP server.
type Connector struct {
	// Deduplicates declares that the server runs a key once, even while its first
	// request is still in progress. Any request may then be repeated.
	Deduplicates bool

	Timeout       time.Duration // It bounds the wait for a connection, and an attempt that can be repeated.
	RetryFor      time.Duration // It bounds a call, from its first attempt.
	RetryStatuses []int         // These are retried, where a repeat is harmless. Nil is the default, and empty is none.
	Connections   int
	CheckPath     string // If set, each node gets this path once a second, instead of only connecting.

	// These are absolute paths, or empty.
	CA, Certificate, Key string
	Authorization        string // This file holds the value of that header.

	// These headers, in canonical form, pass even if the connector would hold them back.
	RequestHeaders, ResponseHeaders []string
}

// String returns the upstream's HOST:PORT, or its URL without the query, which may
// hold a secret.
func (u Upstream) String() string {
	if u.Service {
		return "a service in the nodes"
	}
	if u.URL == nil {
		return u.Host().String()
	}
	shown := *u.URL
	shown.RawQuery = ""
	return shown.String()
}

// IsProcess reports whether the upstream is a process of its own that speaks the protocol.
func (u Upstream) IsProcess() bool { return u.URL == nil && !u.Service }

// IsHTTP reports whether the upstream is an HTTP or HTTPS server.
func (u Upstream) IsHTTP() bool {
	return u.URL != nil && (u.URL.Scheme == "http" || u.URL.Scheme == "https")
}

type connectorFile struct {
	Deduplicates    value    `toml:"deduplicates"`
	RetryStatuses   []value  `toml:"retry_statuses"`
	Timeout         value    `toml:"timeout"`
	RetryFor        value    `toml:"retry_for"`
	Connections     value    `toml:"connections"`
	CheckPath       value    `toml:"check_path"`
	CA              value    `toml:"ca"`
	Certificate     value    `toml:"certificate"`
	Key             value    `toml:"key"`
	Authorization   value    `toml:"authorization_file"`
	RequestHeaders  []string `toml:"request_headers"`
	ResponseHeaders []string `toml:"response_headers"`
}

// upstream reads where requests go: to an address, or through a connector to a URL.
func (f *file) upstream(k *checker) (u Upstream) {
	u.Service = k.boolean("upstream.service", f.Upstream.Service, false)
	switch address, location := f.Upstream.Address, f.Upstream.URL; {
	case u.Service && address+location != "":
		k.fail("upstream.service", "the nodes run a service themselves: remove upstream.address and upstream.url")
	case u.Service && !f.isQuorum():
		k.fail("upstream.service", "a service needs a quorum, since a pair copies nothing: give each node an address")
	case u.Service:
	case location == "" && strings.Contains(string(address), "://"):
		k.fail("upstream.address", "this is a URL: write it as upstream.url")
	case location == "":
		h := k.host("upstream.address", address)
		u.Address, u.written = h.Address, h.named()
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
	deduplicates := from.Deduplicates == "true"
	if !deduplicates && from.Deduplicates != "" && from.Deduplicates != "false" {
		k.fail("connector.deduplicates", "%q will not do: use true or false", from.Deduplicates)
	}
	if u.IsFIX() {
		forHTTP := *from
		forHTTP.Timeout, forHTTP.CA, forHTTP.Certificate, forHTTP.Key = "", "", "", ""
		if !reflect.ValueOf(forHTTP).IsZero() {
			k.fail("connector", "only timeout, ca, certificate and key have an effect on a FIX session: remove the other keys")
		}
		return from.connection(k, u, "fixs")
	}
	if !u.IsHTTP() {
		forHTTP := *from
		forHTTP.Deduplicates = ""
		switch {
		case f.Upstream.URL == "" && !reflect.ValueOf(*from).IsZero():
			k.fail("connector", "it has no effect here: remove the table, or set upstream.url to an http or https URL")
		case u.URL != nil && !reflect.ValueOf(forHTTP).IsZero():
			k.fail("connector", "only deduplicates has an effect here: remove the other keys, or set upstream.url to an http or https URL")
		}
		return Connector{Deduplicates: deduplicates}
	}
	c := from.connection(k, u, "https")
	c.Deduplicates = deduplicates
	c.RetryStatuses = k.statuses("connector.retry_statuses", from.RetryStatuses, deduplicates)
	c.RetryFor = k.duration("connector.retry_for", from.RetryFor, time.Minute)
	c.Connections = int(k.number("connector.connections", from.Connections, 1024, 1, 65535))
	c.CheckPath, c.Authorization = string(from.CheckPath), k.credential(from.Authorization)
	c.RequestHeaders = k.headers("connector.request_headers", from.RequestHeaders)
	c.ResponseHeaders = k.headers("connector.response_headers", from.ResponseHeaders)
	if _, err := url.ParseRequestURI(c.CheckPath); c.CheckPath != "" && (err != nil || c.CheckPath[0] != '/') {
		k.fail("connector.check_path", `%q is not a path: write one such as "/health", which goes below that of upstream.url`, c.CheckPath)
	}
	if c.RetryFor < c.Timeout {
		k.fail("connector.retry_for", "%v would cut the first attempt short: make it at least connector.timeout (%v)", c.RetryFor, c.Timeout)
	}
	return c
}

// connection reads the keys that HTTP and FIX share. Only the given scheme has TLS.
func (from *connectorFile) connection(k *checker, u Upstream, secure string) Connector {
	c := Connector{
		Timeout: k.duration("connector.timeout", from.Timeout, 10*time.Second),
		CA:      k.credential(from.CA), Certificate: k.credential(from.Certificate), Key: k.credential(from.Key),
	}
	if c.Timeout <= 0 {
		k.fail("connector.timeout", `%v leaves no time for an answer: use a duration such as "10s"`, c.Timeout)
	}
	if (c.Certificate == "") != (c.Key == "") {
		k.fail("connector.certificate", "it goes together with connector.key: set both, or neither")
	}
	if u.URL.Scheme != secure && (c.CA != "" || c.Certificate != "") {
		k.fail("upstream.url", "connector.ca and connector.certificate need TLS: use %s://, or remove them", secure)
	}
	return c
}

// credential returns the path of a file that systemd may hand over, or nothing if none is named.
func (k *checker) credential(v value) string {
	if v == "" {
		return ""
	}
	return textfile.Credential(k.path(string(v)))
}

// statuses reads a list of error statuses, in which "5xx" stands for all from 500.
func (k *checker) statuses(key string, listed []value, deduplicates bool) (statuses []int) {
	switch {
	case listed != nil:
	case deduplicates: // Such a server answers 409 while a key is in progress.
		listed = []value{"408", "409", "429", "5xx"}
	default:
		listed = []value{"408", "429", "502", "503", "504"}
	}
	statuses = []int{} // An empty list must stay apart from nil, which means the default.
	for _, v := range listed {
		if v != "5xx" {
			statuses = append(statuses, int(k.number(key, v, 500, 400, 599)))
			continue
		}
		for status := 500; status <= 599; status++ {
			statuses = append(statuses, status)
		}
	}
	return statuses
}

func (k *checker) headers(key string, listed []string) (names []string) {
	for _, name := range listed {
		switch canonical := http.CanonicalHeaderKey(name); {
		case !httpguts.ValidHeaderFieldName(name) || strings.Contains(name, "*"):
			k.fail(key, `%q is not a header's name: list whole names, such as "X-Merchant-Id"`, name)
		case envelope.IsOwn(canonical):
			k.fail(key, "the gateway sets %s itself: remove it", canonical)
		case !slices.Contains(names, canonical):
			names = append(names, canonical)
		}
	}
	return names
}
