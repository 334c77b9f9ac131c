package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	stdlog "log"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/vitals"
	"github.com/understudy-ha/understudy/internal/httpgw/rawtcp"
	"github.com/understudy-ha/understudy/terminal"
)

const (
	// transferTimeout is how long a caller has to send a request, or take a response.
	transferTimeout = 30 * time.Second
	nativeTimeout   = 30 * time.Second
	// failoverMargin lets a connector's own verdict arrive before the proxy's.
	failoverMargin = 5 * time.Second
)

// Options are the proxy command's flags.
type Options struct {
	Listen           string
	Certificate, Key string // These are the paths of the files for TLS.
	TokenFile        string
	Name             string // This is the terminal's name.
	MaxRequests      int
	Timeout          time.Duration   // Zero picks one that suits the upstream.
	Monitor          *vitals.Monitor // It may be nil.
	Logger           zerolog.Logger
	Ready            func() // If it is set, it is called once the proxy listens.
}

// Run serves until ctx ends, and then until the requests under way are answered.
// Until it has reached the cluster, it answers that nothing was sent.
func Run(ctx context.Context, cfg *config.Config, o Options) error {
	h, err := newHandler(cfg, o)
	if err != nil {
		return err
	}
	address, err := listenAddress(o)
	if err != nil {
		return err
	}
	files, err := o.files().Follow(o.Logger, nil)
	if err != nil {
		return err
	}
	defer files.Close()
	if o.TokenFile != "" {
		h.guard.token = func() []byte { return files.Current().token }
	}
	noise := o.Logger.Sample(&zerolog.BurstSampler{Burst: 3, Period: time.Minute}).With().Str(zerolog.LevelFieldName, "warn").Logger()
	server := &http.Server{
		Handler: h, DisableGeneralOptionsHandler: true, MaxHeaderBytes: 64 << 10, ErrorLog: stdlog.New(noise, "", 0),
		ReadHeaderTimeout: transferTimeout / 3, ReadTimeout: transferTimeout, WriteTimeout: h.timeout + 2*transferTimeout,
		IdleTimeout: 2 * time.Minute,
	}
	listener, err := listen(address, files.Current)
	if err != nil {
		return err
	}
	defer listener.Close()
	cluster := newJoiner()
	defer cluster.close()
	h.gateway = cluster
	stopMonitor := o.Monitor.Watch(func() vitals.Reading { return h.vitals(cfg.Cluster) })
	defer stopMonitor()

	var joining sync.WaitGroup
	defer joining.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	failed := make(chan error, 2)
	joining.Go(func() {
		if err := cluster.join(ctx, cfg, terminal.Options{Name: o.Name, Logger: o.Logger}); err != nil {
			failed <- err
		}
	})
	go func() { failed <- server.Serve(listener) }()
	o.Logger.Info().Stringer("address", listener.Addr()).Msg("listening")
	if o.Ready != nil {
		o.Ready()
	}
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	o.Logger.Info().Int("requests", len(h.slots)).Msg("stopping once the requests under way are answered")
	return server.Shutdown(context.WithoutCancel(ctx)) // The timeouts above bound the wait.
}

func newHandler(cfg *config.Config, o Options) (*handler, error) {
	switch {
	case o.MaxRequests < 1:
		return nil, errors.New("--max-requests: allow at least 1")
	case o.Timeout < 0:
		return nil, errors.New("--timeout: it cannot be negative")
	}
	h := &handler{slots: make(chan struct{}, o.MaxRequests), timeout: cmp.Or(o.Timeout, nativeTimeout)}
	if cfg.Upstream.IsHTTP() {
		h.enveloping, h.timeout = true, cmp.Or(o.Timeout, cfg.Connector.RetryFor+failoverMargin)
	}
	return h, nil
}

func listenAddress(o Options) (*net.TCPAddr, error) {
	address, err := net.ResolveTCPAddr("tcp", o.Listen)
	switch {
	case err != nil:
		return nil, fmt.Errorf("--listen: %w: use HOST:PORT, such as 127.0.0.1:8080", err)
	case !address.IP.IsLoopback() && (o.Certificate == "" || o.TokenFile == ""):
		return nil, fmt.Errorf("--listen: other hosts could reach %q, so it needs --tls-cert, --tls-key and --token-file; or listen on 127.0.0.1:%d", o.Listen, address.Port)
	}
	return address, nil
}

func listen(address *net.TCPAddr, current func() *secrets) (net.Listener, error) {
	tcp, err := net.ListenTCP("tcp", address)
	listener := rawtcp.Listener{TCPListener: tcp}
	switch {
	case err != nil:
		return nil, fmt.Errorf("--listen: %w", err)
	case current().certificate == nil:
		return listener, nil
	}
	return tls.NewListener(listener, &tls.Config{NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current().certificate, nil }}), nil
}
