package faults

import (
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/internal/wire"
)

func TestServiceNeedsNoBackupOrArbiter(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	l := r.load(loadOptions{})
	x := r.Arbiters[0]
	for _, c := range []struct {
		name        string
		member      *lan.Member
		fault, cure func()
	}{
		{"backup frozen", r.backup, r.backup.Freeze, r.backup.Thaw},
		{"backup killed", r.backup, r.backup.Kill, r.backup.Start},
		{"arbiter frozen", x, x.Freeze, x.Thaw},
		{"arbiter killed", x, x.Kill, x.Start},
	} {
		missed := r.logs(r.primary, c.member.Name+" is down")
		c.fault()
		missed()
		if s := r.Status(); s.Health != report.Degraded || node(s, c.member).Up {
			t.Errorf("%s: health %q, problems %q", c.name, s.Health, s.Problems)
		}
		l.flows()
		c.cure()
		r.recovers()
		r.noSwap()
		r.within(c.name+": gap", l.gap(), gapLimit)
	}
	// The two that were restarted have joined mid-stream, and can take it over.
	r.crash()
	l.flows()
	r.audit()
}

func isGauge(kind wire.Kind) bool { return kind == wire.KindGauge || kind == wire.KindGaugeEcho }

func TestNodesSendEachOtherNoRequestOrAcknowledgement(t *testing.T) {
	const lines = 5000
	r := start(t, lan.ClusterOptions{})
	began := time.Now()
	stopPrimary, stopBackup := r.tap(r.primary.Host), r.tap(r.backup.Host)
	l := r.load(loadOptions{lines: lines, batch: 20})
	l.reaches(lines)
	atPrimary, atBackup := stopPrimary(), stopBackup()
	beats := int(time.Since(began)/r.cfg.Failover.Beat) + 1

	for _, p := range slices.Concat(atPrimary, atBackup) {
		direct := p.from == r.A.Addr && p.to.Addr() == r.B.Addr || p.from == r.B.Addr && p.to.Addr() == r.A.Addr
		if direct && (p.protocol != unix.IPPROTO_TCP || len(p.payload) > 0) {
			t.Fatalf("%s sent %s %d bytes", p.from, p.to, len(p.payload))
		}
	}
	records := r.open(atPrimary)
	terminal := records[slices.IndexFunc(records, func(rec record) bool { return rec.Audience == wire.Requests && rec.kind == wire.KindFrame })].Sender.Address()
	for _, rec := range records {
		switch {
		case rec.from != r.primary.Addr:
		case rec.Audience == wire.Control && rec.kind >= wire.KindHello:
		case rec.kind == wire.KindPresence: // It is a pulse, which shows that a group passes.
		case isGauge(rec.kind):
		case rec.Audience == wire.Forwards && rec.to == r.cfg.Upstream.Address:
		case rec.Audience == wire.Responses && (rec.To == terminal || rec.kind == wire.KindBeacon):
		default:
			t.Fatalf("the primary sent a record of kind %d to %s, for neither the upstream nor the terminal", rec.kind, rec.to)
		}
	}
	if forwards := items(records, wire.Forwards); forwards < lines/2 {
		t.Fatalf("the tap saw only %d of %d requests forwarded", forwards, lines)
	}

	// All that the backup says, it says once a beat, however many requests there are.
	heartbeats, checks, pulses, gauges := 0, 0, 0, 0
	for _, rec := range r.open(atBackup) {
		switch {
		case rec.from != r.backup.Addr:
		case rec.kind == wire.KindHeartbeat:
			heartbeats++
		case rec.kind == wire.KindCheck:
			checks++
		case rec.kind == wire.KindPresence:
			pulses++
		case isGauge(rec.kind):
			gauges++
		case rec.kind < wire.KindHello && rec.kind != wire.KindProbe:
			t.Fatalf("the backup sent a record of kind %d to %s", rec.kind, rec.to)
		}
	}
	if heartbeats == 0 || heartbeats > beats+2 || pulses > beats {
		t.Fatalf("the backup sent %d heartbeats and %d pulses in %d beats", heartbeats, pulses, beats)
	}
	if checks > 1+beats/10 {
		t.Fatalf("the backup checked the way to the terminal %d times in %d beats", checks, beats)
	}
	// It has three paths and echoes on one, and a round whose echo is late has up to seven gauges.
	if gauges > 4*7+beats {
		t.Fatalf("the backup sent %d gauges in %d beats", gauges, beats)
	}
	r.figure("the backup sent %d heartbeats and no receipt", heartbeats)

	// It learns just as much when nothing at all passes between the two.
	before := node(r.recovers(), r.backup).Counters["confirmed"]
	r.A.CutTo(r.B.Host)
	r.B.CutTo(r.A.Host)
	r.load(loadOptions{batch: 20})
	r.Await("the backup confirms", func(s report.Cluster) bool { return node(s, r.backup).Counters["confirmed"] >= before+lines })
	r.bit()
	r.noSwap()
	r.audit()
}
