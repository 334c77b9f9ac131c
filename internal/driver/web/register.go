package web

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/understudy-ha/understudy/config"
)

// Register adds a member's metrics to its host program's, until stop is called.
func Register(to prometheus.Registerer, source Source, cfg *config.Config, member string) (stop func(), err error) {
	g := &guest{labels: memberLabels(fmt.Sprint(cfg.Cluster), member)}
	g.source.Store(&source)
	if err := to.Register(g); err != nil {
		return nil, fmt.Errorf("cannot register the metrics: %w", err)
	}
	// A registry cannot unregister a collector that describes nothing, so it falls silent.
	return func() { g.source.Store(nil) }, nil
}

// A guest is a collector in a registry that is not ours.
type guest struct {
	source atomic.Pointer[Source] // It is nil once the member has stopped.
	labels prometheus.Labels
}

// Describe promises nothing: the counters are whichever the status has.
func (*guest) Describe(chan<- *prometheus.Desc) {}

// Collect never fails, because that would cost the host program its whole scrape.
func (g *guest) Collect(out chan<- prometheus.Metric) {
	source := g.source.Load()
	if source == nil {
		return
	}
	e := emitter{out, g.labels}
	m, err := (*source).Member(context.Background())
	e.healthy(err == nil && (*source).Health() == nil)
	if err == nil {
		e.member(m)
	}
}
