// Package web is a member's HTTP side: the dashboard, metrics, health and status. Its
// server carries the health and metrics of the upstream and proxy commands too.
// It only reads, and shows no key and no body.
package web

import (
	"context"
	"errors"
	"fmt"
	stdlog "log"
	"net"
	"net/http"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/net/netutil"

	"github.com/understudy-ha/understudy/config"
)

// These addresses have a meaning of their own.
const (
	Off  = "off"
	Auto = "auto" // It is loopback, on firstPort plus the member's place in the file.
)

const (
	firstPort      = 7480
	maxConnections = 128
)

// Options say where a member serves. The zero value is nowhere.
type Options struct {
	Address string
	Hosts   []string // It answers to these names, besides addresses, localhost and the host's own.
}

// A Server has its address, and does not serve yet.
type Server struct {
	opts     Options
	log      zerolog.Logger
	listener net.Listener // It is nil while this host lacks the address.
}

// Listen returns nil if o says that the member does not serve.
func Listen(o Options, cfg *config.Config, member string, log zerolog.Logger) (*Server, error) {
	if o.Address != Auto {
		return ListenAt(o, log)
	}
	o.Address = net.JoinHostPort("127.0.0.1", strconv.Itoa(firstPort+place(cfg, member)))
	s, err := ListenAt(o, log)
	if err != nil {
		// Another cluster on this host is no reason not to serve requests.
		log.Warn().Err(err).Msg("the usual HTTP port is not free; choose one with --http")
		o.Address = "127.0.0.1:0"
		s, _ = ListenAt(o, log) // If that fails too, the member goes without.
	}
	return s, nil
}

// ListenAt is Listen for a process that is no member, and so has no usual port.
func ListenAt(o Options, log zerolog.Logger) (*Server, error) {
	if o.Address == "" || o.Address == Off {
		return nil, nil
	}
	s := &Server{opts: o, log: log}
	var err error
	s.listener, err = net.Listen("tcp", o.Address)
	if err != nil && !errors.Is(err, syscall.EADDRNOTAVAIL) {
		return nil, fmt.Errorf("--http: %w: use a free HOST:PORT, such as 127.0.0.1:%d, or %s", err, firstPort, Off)
	}
	return s, nil
}

func place(cfg *config.Config, member string) int {
	if i := slices.IndexFunc(cfg.Nodes, func(n config.Node) bool { return n.Name == member }); i >= 0 {
		return i
	}
	return len(cfg.Nodes) + slices.IndexFunc(cfg.Arbiters, func(a config.Arbiter) bool { return a.Name == member })
}

// Close releases the address. Serve must have returned, if it was called. A nil
// server has nothing to release.
func (s *Server) Close() {
	if s != nil && s.listener != nil {
		_ = s.listener.Close() // Serve has closed it already, if it ran.
	}
}

// URL returns where the dashboard is.
func (s *Server) URL() string {
	if s.listener == nil {
		return "http://" + s.opts.Address + "/"
	}
	return "http://" + s.listener.Addr().String() + "/"
}

// Serve returns once ctx has ended.
func (s *Server) Serve(ctx context.Context, pages http.Handler) {
	if s.listener == nil {
		s.log.Warn().Str("address", s.opts.Address).Msg("waiting for this host to have the address of --http")
	}
	for s.listener == nil {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
			s.listener, _ = net.Listen("tcp", s.opts.Address) // The log has said why it may fail.
		}
	}
	host, _, _ := net.SplitHostPort(s.opts.Address) // Listen has parsed it.
	server := &http.Server{
		Handler:     guard(pages, append([]string{host}, s.opts.Hosts...)),
		ErrorLog:    stdlog.New(s.log.Sample(&zerolog.BurstSampler{Burst: 3, Period: time.Minute}), "", 0),
		ReadTimeout: 5 * time.Second, WriteTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10,
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	s.log.Info().Str("url", s.URL()).Msg("serving HTTP")
	if err := server.Serve(netutil.LimitListener(s.listener, maxConnections)); ctx.Err() == nil {
		s.log.Error().Err(err).Msg("HTTP has stopped")
	}
}
