package web

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/understudy-ha/understudy/internal/driver/vitals"
	"github.com/understudy-ha/understudy/internal/report"
)

func metrics(source Source, cluster string) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collector{source, cluster})
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// A collector turns the member's status into metrics, at each scrape.
type collector struct {
	source  Source
	cluster string
}

// Describe promises nothing: the counters are whichever the status has.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	m, err := c.source.Member(context.Background())
	if err != nil {
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
		return
	}
	e := emitter{out, memberLabels(c.cluster, m.Name)}
	e.healthy(c.source.Health() == nil)
	e.member(m)
}

func memberLabels(cluster, member string) prometheus.Labels {
	return prometheus.Labels{"cluster_id": cluster, "member": member}
}

func (e emitter) healthy(ok bool) {
	e.gauge("healthy", "Whether the loop turns and the member has its network.", vitals.Number(ok))
}

func (e emitter) member(m *report.Member) {
	e.gauge("info", "The release.", 1, "version", m.Version)
	for _, role := range []report.Role{report.Primary, report.Backup, report.Starting, report.Arbiter} {
		e.gauge("role", "1 for the member's role.", vitals.Number(m.Role == role), "role", string(role))
	}
	e.gauge("epoch", "The highest epoch seen. It rises with each swap.", float64(m.Epoch))
	e.gauge("members_heard", "The other members that it hears.", float64(len(m.Hears)))
	for key, ring := range map[string]report.Keyring{"data": m.Keys.Data, "control": m.Keys.Control} {
		if ring.Current != "" {
			e.gauge("key_rotating", "Whether it accepts two keys.", vitals.Number(ring.Next+ring.Previous != ""), "key", key)
		}
	}
	if m.Settings != nil {
		e.gauge("halted", "Whether the halt setting is in force.", vitals.Number(m.Settings.Halted))
		e.gauge("store_ok", "Whether it can store settings and idempotency keys.",
			vitals.Number(m.Settings.Error == "" && (m.Node == nil || m.IdempotencyKeys == nil || m.IdempotencyKeys.Error == "")))
	}
	for name, n := range m.Counters {
		e.statusCounter(name, n)
	}
	if m.Node != nil {
		e.node(m)
	}
}

func (e emitter) statusCounter(name string, n uint64) {
	switch head, tail, _ := strings.Cut(name, "_"); {
	case head == "dropped":
		e.counter("dropped", "Datagrams or records that were not used.", n, "reason", tail)
	case (head == "terminal" || head == "upstream") && slices.Contains([]string{"resent", "timeouts", "gaps", "repeated", "refused"}, tail):
		e.counter("repairs", "Segments that needed repair, on the hop to the terminals or the upstream.", n, "hop", head, "kind", tail)
	default:
		e.counter(name, "The count of "+strings.ReplaceAll(name, "_", " ")+" since the member started.", n)
	}
}

func (e emitter) node(m *report.Member) {
	for queue, depth := range map[string]int{"pending": m.Pending, "sent": m.Sent, "confirmed": m.Confirmed} {
		e.gauge("queue_depth", "Requests in each queue.", float64(depth), "queue", queue)
	}
	e.gauge("standby_ready", "Whether it is a backup that would take over.", vitals.Number(m.Standby))
	if m.Quorum != nil {
		e.quorum(m.Quorum)
	} else {
		e.gauge("arbiter_followed", "Whether it holds an arbiter's grant.", vitals.Number(m.Following != nil))
	}
	e.gauge("upstream_up", "Whether the upstream answers it, and passes its check.", vitals.Number(m.Upstream))
	e.gauge("handicaps", "The things that keep it from doing a primary's work, which status names.", float64(len(m.Handicaps)))
	e.gauge("deaf_terminals", "Terminals that it hears, and that do not hear it. It counts up to 16.", float64(len(m.DeafTerminals)))
	e.gauge("lost_state", "Whether lost or replaced state waits for an operator.", vitals.Number(len(m.LostState) > 0))
	e.gauge("drained", "Whether an operator has drained it.", vitals.Number(m.Drained))
	e.gauge("hook_ok", "0 if the last role-change hook failed.", vitals.Number(m.HookError == ""))
	e.gauge("streams", "Streams that it holds.", float64(m.Streams))
	e.gauge("queued_bytes", "Memory that its queues take.", float64(m.QueuedBytes))
	e.gauge("queued_bytes_limit", "limits.queue_bytes.", float64(m.QueueLimit))
	if s := m.FIX; s != nil {
		e.gauge("fix_session_open", "Whether it holds the FIX session, and orders flow.", vitals.Number(s.Open))
		e.gauge("fix_closed", "Whether the schedule or an operator keeps the FIX session closed.", vitals.Number(s.Closed != ""))
		e.gauge("fix_stopped", "Whether it will not log on until an operator acts.", vitals.Number(s.Stopped))
		e.gauge("fix_kept_bytes", "What the feeds and the audit trail count towards fix.retention_bytes.", float64(s.KeptBytes))
	}
	if k := m.IdempotencyKeys; k != nil {
		e.gauge("idempotency_attempts", "Attempts in the table of idempotency keys.", float64(k.Attempts))
		e.gauge("idempotency_bytes", "What they count towards limits.idempotency_bytes.", float64(k.Bytes))
		e.gauge("idempotency_horizon_seconds", "The age up to which every idempotency key is kept.", k.Horizon)
	}
	if l := m.Latency; l != nil {
		var total uint64
		buckets := map[float64]uint64{}
		for i, n := range l.Counts {
			total += n
			if i < len(l.Bounds) {
				buckets[l.Bounds[i]] = total
			}
		}
		desc := e.describe("latency_seconds", "From receiving a sampled request to holding its outcome.", nil)
		e.out <- prometheus.MustNewConstHistogram(desc, total, l.Sum, buckets)
	}
	for _, t := range m.Traffic {
		// The label must be UTF-8, and stay different from any other terminal's.
		if t.Name != strings.ToValidUTF8(t.Name, "") {
			continue
		}
		e.counter("terminal_requests", "Requests received from a terminal.", t.Requests, "terminal", t.Name)
		for kind, n := range map[string]uint64{"gaps": t.Gaps, "repeated": t.Repeated, "resent": t.Resent, "timeouts": t.Timeouts} {
			e.counter("terminal_repairs", "Segments to and from a terminal that needed repair.", n, "terminal", t.Name, "kind", kind)
		}
		e.gauge("terminal_unconfirmed", "A terminal's requests that wait for the upstream.", float64(t.Unconfirmed), "terminal", t.Name)
		e.gauge("terminal_unread", "Outcomes that a terminal has not acknowledged.", float64(t.Unread), "terminal", t.Name)
		e.gauge("terminal_lag_seconds", "How long a terminal's oldest unconfirmed request has waited, at least.", t.Lag, "terminal", t.Name)
	}
}

func (e emitter) quorum(q *report.Quorum) {
	e.gauge("voting", "Whether it has a full vote in the quorum.", vitals.Number(q.Standing == report.Voter))
	e.gauge("backlog_requests", "Accepted requests that are not done with.", float64(q.Backlog))
	e.gauge("backlog_bytes", "What they count towards quorum.backlog_bytes.", float64(q.BacklogBytes))
	e.gauge("backlog_bytes_limit", "quorum.backlog_bytes.", float64(q.BacklogLimit))
	e.gauge("dead_letters", "Accepted requests that failed, and wait for an operator.", float64(q.DeadLetters))
	e.gauge("dead_letters_limit", "The most that are kept.", float64(q.DeadLetterLimit))
	e.gauge("backlog_suspect", "Whether one request keeps crashing the upstream.", vitals.Number(q.Suspect != nil))
	e.gauge("log_bytes", "The size of its log, counted likewise.", float64(q.LogBytes))
	e.gauge("log_applied", "The last entry of the log that it has acted on.", float64(q.Applied))
	if r := q.Replica; r != nil {
		e.replica(r)
	}
}

func (e emitter) replica(r *report.Replica) {
	e.gauge("replica_applied", "The last entry of the log that its copy of the replicated state has had.", float64(r.Applied))
	e.gauge("replica_agreed", "The last entry up to which a majority is known to have had its outcomes.", float64(r.AgreedThrough))
	e.gauge("replica_differs", "The live nodes whose outcomes are not its own.", float64(len(r.DiffersFrom)))
	e.gauge("replica_restoring", "Whether it waits for a snapshot, or reads one.", vitals.Number(r.Restoring))
	e.gauge("snapshot_bytes", "The size of its newest snapshot of the replicated state.", float64(r.SnapshotBytes))
	e.gauge("snapshot_ok", "0 if its last snapshot could not be written.", vitals.Number(r.SnapshotError == ""))
}

// An emitter's methods take labels as a name, its value, the next name and so on.
type emitter struct {
	out    chan<- prometheus.Metric
	common prometheus.Labels
}

func (e emitter) describe(name, help string, pairs []string) *prometheus.Desc {
	labels := maps.Clone(e.common)
	for pair := range slices.Chunk(pairs, 2) {
		labels[pair[0]] = pair[1]
	}
	return prometheus.NewDesc("understudy_"+name, help, nil, labels)
}

func (e emitter) gauge(name, help string, v float64, labels ...string) {
	e.out <- prometheus.MustNewConstMetric(e.describe(name, help, labels), prometheus.GaugeValue, v)
}

func (e emitter) counter(name, help string, n uint64, labels ...string) {
	e.out <- prometheus.MustNewConstMetric(e.describe(name+"_total", help, labels), prometheus.CounterValue, float64(n))
}
