package proxy

import (
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// A guard decides who may send. If there is a token, whoever has it may. Otherwise the
// proxy is on loopback, and any program on the host may, but no web page in a browser there.
type guard struct {
	token func() []byte // It returns the token in force. It is nil if there is none.
}

func (g guard) admit(r *http.Request) *problem {
	if g.token != nil {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare([]byte(token), g.token()) != 1 {
			return notSent(http.StatusUnauthorized, "send the proxy's token in an Authorization header, after the word Bearer")
		}
		delete(r.Header, "Authorization") // It is ours, not the server's.
		return nil
	}
	if !isLocal(r.Host) { // A page's own name can be made to resolve to loopback.
		return notSent(http.StatusForbidden, "without a token, the proxy answers only to localhost or a loopback address")
	}
	// Reads are refused too, unlike in http.CrossOriginProtection: they reach the
	// server with the gateway's credentials. "none" is an address typed by the user.
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" && site != "none" || r.Header["Origin"] != nil || r.Header["Referer"] != nil {
		return notSent(http.StatusForbidden, "without a token, the proxy takes no request from a web page: this one has Origin, Referer or Sec-Fetch-Site")
	}
	// A browser sends every port of a host the same cookies, so they may be another program's.
	if r.Header["Sec-Fetch-Site"] != nil && r.Header["Cookie"] != nil {
		return notSent(http.StatusForbidden, "without a token, the proxy takes no Cookie header from a browser: use a private window")
	}
	return nil
}

func isLocal(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	if strings.EqualFold(host, "localhost") {
		return true
	}
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.IsLoopback()
}
