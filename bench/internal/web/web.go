// Package web is HTTP at both ends: callers, an echo server, and as a rival two
// chained reverse proxies from the standard library.
package web

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strconv"
	"sync"

	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

const (
	// Front is where the callers send, on their own host.
	Front = "127.0.0.1:8080"
	port  = ":8081"
	// connections is more than there are callers, so that none is made twice.
	connections = 1024
)

func serve(address string, h http.Handler) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	rig.Ready()
	return http.Serve(listener, h)
}

// Echo is a server that listens at the address that it is given.
var Echo = rig.NewRole("http-echo", func(address string) error {
	rig.ShareCores()
	return serve(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if r.Method == http.MethodGet {
			body, err = hex.DecodeString(r.URL.RawQuery)
		}
		if err != nil || r.Header.Get("Idempotency-Key") == "" {
			w.WriteHeader(http.StatusBadRequest)
		}
		w.Header().Set("Content-Type", "application/octet-stream")
		_, _ = w.Write(body) // The caller checks it.
	}))
})

// Callers sends each request of a plan to Front. No two have the same key, in any run.
var Callers = rig.NewRole("http-callers", func(plan load.Plan) error {
	rig.ShareCores()
	transport := &http.Transport{MaxIdleConnsPerHost: connections, DisableCompression: true}
	open := func() (load.Stream, error) {
		prefix, sent := rand.Text()+"-", 0
		return load.Calls(func(body, buf []byte) ([]byte, error) {
			sent++
			return send(transport, plan.Method, prefix+strconv.Itoa(sent), body, buf)
		}), nil
	}
	return load.Run(load.Client{Open: open, Ordered: true}, plan, os.Stdin, os.Stdout)
})

func newRequest(method load.Method, body []byte) (*http.Request, error) {
	const target = "http://" + Front + "/charges"
	if method == load.PostWithKey {
		return http.NewRequest(http.MethodPost, target, bytes.NewReader(body))
	}
	return http.NewRequest(http.MethodGet, target+"?"+hex.EncodeToString(body), nil)
}

func send(transport *http.Transport, method load.Method, key string, body, buf []byte) ([]byte, error) {
	request, err := newRequest(method, body)
	if err != nil {
		return nil, err
	}
	if method != load.Get {
		request.Header.Set("Idempotency-Key", key)
	}
	request.Header.Set("Content-Type", "application/octet-stream")
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply := bytes.NewBuffer(buf[:0])
	_, err = reply.ReadFrom(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, reply)
	}
	return reply.Bytes(), err
}

type hop struct{ Listen, Next string }

var reverseProxy = rig.NewRole("http-reverse-proxy", func(h hop) error {
	rig.ShareCores()
	next := &url.URL{Scheme: "http", Host: h.Next}
	return serve(h.Listen, &httputil.ReverseProxy{
		Rewrite:    func(r *httputil.ProxyRequest) { r.SetURL(next) },
		Transport:  &http.Transport{MaxIdleConnsPerHost: connections, DisableCompression: true},
		BufferPool: &buffers{sync.Pool{New: func() any { return new(buffer) }}},
	})
})

// buffers spares a reverse proxy the 32 KiB that it would allocate for each request.
type buffers struct{ pool sync.Pool }

type buffer = [32 << 10]byte

func (b *buffers) Get() []byte  { return b.pool.Get().(*buffer)[:] }
func (b *buffers) Put(p []byte) { b.pool.Put((*buffer)(p)) }

// StartChain runs one reverse proxy where Understudy has its proxy, and one where
// it has its primary.
func StartChain(t lan.T, l *lan.LAN) *rig.System {
	middle, far := l.Host("middle"), l.Host("server")
	return &rig.System{
		Servers: map[rig.Part][]*lan.Process{
			rig.Upstream: {Echo.Start(t, far, port)},
			rig.Primary:  {reverseProxy.Start(t, middle, hop{port, far.Addr.String() + port})},
			rig.Proxy:    {reverseProxy.Start(t, rig.TerminalHost(l, 0), hop{Front, middle.Addr.String() + port})},
		},
		Terminal: func(p load.Plan) []string { return Callers.Command(t, p) },
	}
}
