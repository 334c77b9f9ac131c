package web

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/understudy-ha/understudy/internal/report"
)

// reuseFor bounds what any number of viewers can ask of the cluster.
const reuseFor = 400 * time.Millisecond

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

//go:embed assets
var assets embed.FS

// A Source is the member that is served.
type Source interface {
	Health() error
	Member(context.Context) (*report.Member, error)
	Cluster(context.Context) (report.Cluster, error)
}

// Pages returns all that a member serves.
func Pages(source Source, cluster uint32, member string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, assets, "assets/index.html") })
	mux.Handle("/assets/{file}", http.FileServerFS(assets))
	mux.Handle("/metrics", metrics(source, fmt.Sprint(cluster)))
	mux.Handle("/status", &statusPage{source: source, member: member})
	mux.HandleFunc("/healthz", func(w http.ResponseWriter, r *http.Request) { health(w, r, source) })
	return mux
}

// guard refuses all but reads. It also refuses names that it was not told of: a
// web page elsewhere can point its own name at this address, and read the answers.
func guard(next http.Handler, hosts []string) http.Handler {
	own, _ := os.Hostname() // Without it there is one name fewer.
	hosts = append(hosts, own, "localhost")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		host := (&url.URL{Host: r.Host}).Hostname()
		_, notAddress := netip.ParseAddr(host)
		known := func(name string) bool { return strings.EqualFold(name, host) }
		switch {
		case notAddress != nil && host != "" && !slices.ContainsFunc(hosts, known):
			http.Error(w, "this member does not answer to that name: use its address, or add the name with --http-host", http.StatusMisdirectedRequest)
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			h.Set("Allow", "GET, HEAD")
			http.Error(w, "HTTP only reads; commands need the control key", http.StatusMethodNotAllowed)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func health(w http.ResponseWriter, r *http.Request, source Source) {
	m, err := source.Member(r.Context())
	if err == nil {
		err = source.Health()
	}
	if want := r.URL.Query().Get("role"); err == nil && want != "" && want != string(m.Role) {
		err = fmt.Errorf("%s is %s", m.Name, m.Role)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintf(w, "ok: %s is %s\n", m.Name, m.Role)
}

type statusPage struct {
	source Source
	member string

	mu     sync.Mutex
	expiry time.Time
	status report.Cluster
	err    error
}

func (p *statusPage) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	if time.Now().After(p.expiry) {
		p.status, p.err = p.source.Cluster(context.WithoutCancel(r.Context())) // Others share the answer.
		p.expiry = time.Now().Add(reuseFor)
	}
	status, err := p.status, p.err
	p.mu.Unlock()
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Understudy-Member", p.member)
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(status) // It fails only if the client has gone.
}
