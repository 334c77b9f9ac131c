package connector

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/understudy-ha/understudy/internal/httpgw/envelope"
)

// These headers pass only if the cluster's file lists them.
var (
	// A server may believe these of a node, though any caller can write them. They
	// tell of the way to the proxy and not of the request, so they are left out.
	forwarding = []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Port", "X-Forwarded-Proto",
		"X-Forwarded-Scheme", "X-Forwarded-Server", "X-Real-Ip"}
	// These would take a request past the checks on its path and method, so it is rejected.
	pathOverrides   = []string{"X-Original-Url", "X-Rewrite-Url"}
	methodOverrides = []string{"X-Http-Method", "X-Http-Method-Override", "X-Method-Override"}
	// These tell of the server's host, and a caller would apply them to the proxy's.
	hostPolicies = []string{"Alt-Svc", "Date", "Proxy-Authenticate", "Strict-Transport-Security"}
)

// filterRequest leaves the headers that the server is to get. It reports whether
// one of them overrides the method.
func (c *HTTP) filterRequest(h http.Header, key string) (overridden bool, err error) {
	if slices.ContainsFunc(h["Idempotency-Key"], func(given string) bool { return given != key }) {
		return false, errors.New("the envelope's Idempotency-Key header is not the request's key: give it as the Key")
	}
	envelope.KeepEndToEnd(h)
	refused := ""
	for name := range h {
		read := envelope.ReadAs(name)
		overrides := slices.Contains(methodOverrides, read)
		overridden = overridden || overrides
		switch {
		case slices.Contains(c.cfg.RequestHeaders, name):
		case slices.Contains(forwarding, read):
			delete(h, name)
		case overrides || slices.Contains(pathOverrides, read):
			refused = max(refused, read) // Every node names the same one.
		}
	}
	if refused != "" {
		return false, fmt.Errorf("the header %s overrides the method or the path: remove it, or list it in connector.request_headers", refused)
	}
	return overridden, nil
}

// filterResponse leaves the headers that the caller is to get.
func (c *HTTP) filterResponse(h http.Header) {
	envelope.KeepEndToEnd(h)
	withhold := func(name string) {
		if !slices.Contains(c.cfg.ResponseHeaders, name) {
			delete(h, name)
		}
	}
	for _, name := range hostPolicies {
		withhold(name)
	}
	if c.cfg.Authorization != "" || c.cfg.Certificate != "" {
		withhold("Set-Cookie") // A session that the nodes' credentials opened is as secret as they are.
	}
}
