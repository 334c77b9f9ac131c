// Package vitals serves the health and the metrics of a process that is no member:
// an upstream or a proxy. It writes Prometheus's text format itself, since the
// libraries must not bring Prometheus's client into their users' programs.
package vitals

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
)

// A Metric is one sample. A name that ends in "_total" is a counter's.
type Metric struct {
	Name, Help string
	Value      float64
}

// A Reading is the state of a process at one moment.
type Reading struct {
	Cluster uint32
	Fault   error // It is nil if the process is healthy.
	Metrics []Metric
}

var errNotRunning = errors.New("it is not running yet, or has stopped")

// A Monitor shows one process. The zero value shows one that is not running.
type Monitor struct {
	read atomic.Pointer[func() Reading]
}

// Watch makes m show what read returns, until stop is called. A nil m does nothing.
func (m *Monitor) Watch(read func() Reading) (stop func()) {
	if m == nil {
		return func() {}
	}
	m.read.Store(&read)
	return func() { m.read.CompareAndSwap(&read, nil) }
}

// Read returns the present state.
func (m *Monitor) Read() Reading {
	if read := m.read.Load(); read != nil {
		return (*read)()
	}
	return Reading{Fault: errNotRunning}
}

// ServeHTTP answers the paths that end in /healthz and /metrics.
func (m *Monitor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	page, reading := path.Base(r.URL.Path), m.Read()
	switch {
	case page != "healthz" && page != "metrics":
		http.Error(w, "ask for /healthz or /metrics", http.StatusNotFound)
	case page == "metrics" && reading.Metrics != nil:
		reading.writeMetrics(w)
	case reading.Fault != nil:
		http.Error(w, reading.Fault.Error(), http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ok")
	}
}

func (r Reading) writeMetrics(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	for _, m := range append(r.Metrics, Metric{"healthy", "Whether /healthz answers 200.", Number(r.Fault == nil)}) {
		name, kind := "understudy_"+m.Name, "gauge"
		if strings.HasSuffix(name, "_total") {
			kind = "counter"
		}
		fmt.Fprintf(w, "# HELP %s %s\n# TYPE %s %s\n", name, m.Help, name, kind)
		fmt.Fprintf(w, "%s{cluster_id=\"%d\"} %v\n", name, r.Cluster, m.Value)
	}
}

// Number returns a truth as a metric has it.
func Number(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
