package upstream

import (
	"errors"
	"net/http"

	"github.com/understudy-ha/understudy/internal/driver/loop"
	"github.com/understudy-ha/understudy/internal/driver/vitals"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/mono"
)

// A Monitor shows an upstream's health and metrics. Give a new one to [Run] in
// [Options], and serve it from any HTTP server. It is safe for concurrent use.
type Monitor struct{ vitals vitals.Monitor }

// Health returns nil if the upstream runs, has its network, and passes its handler's
// check, if that has one.
func (m *Monitor) Health() error { return m.vitals.Read().Fault }

// ServeHTTP answers a path that ends in /healthz with 200, or with 503 and the reason,
// and one that ends in /metrics with Prometheus metrics.
func (m *Monitor) ServeHTTP(w http.ResponseWriter, r *http.Request) { m.vitals.ServeHTTP(w, r) }

func (m *Monitor) watch(l *loop.Loop, machine *receiver.Machine) (stop func()) {
	if m == nil {
		return func() {}
	}
	return m.vitals.Watch(func() vitals.Reading { return readVitals(l, machine) })
}

func readVitals(l *loop.Loop, m *receiver.Machine) vitals.Reading {
	fault := l.Offline()
	l.Lock()
	defer l.Unlock()
	if fault == nil && m.Fault() != "" {
		fault = errors.New(m.Fault())
	}
	c := m.Counts()
	return vitals.Reading{Cluster: l.Env.Config.Cluster, Fault: fault, Metrics: []vitals.Metric{
		{Name: "server_primary_heard", Help: "Whether a primary has probed it within a second.", Value: vitals.Number(m.Probed(mono.Now()))},
		{Name: "server_delivered_total", Help: "Requests given to the handler.", Value: float64(c.Delivered)},
		{Name: "server_remembered_total", Help: "Requests answered from what was known of them.", Value: float64(c.Remembered)},
		{Name: "server_refused_total", Help: "Opens refused at a limit.", Value: float64(c.Refused)},
		{Name: "server_resent_total", Help: "Segments sent again.", Value: float64(c.Repairs.Resent)},
		{Name: "server_streams", Help: "Streams that it holds.", Value: float64(c.Streams)},
		{Name: "server_queued_bytes", Help: "Memory that its queues take.", Value: float64(c.Bytes)},
	}}
}
