package faults

import (
	"bytes"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/understudy-ha/understudy/internal/lan"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/mcast"
)

// recording returns the datagrams, to every audience, of a whole stream and of a
// switchover there and back.
func (r *rig) recording() []packet {
	r.t.Helper()
	stop := r.tap(r.primary.Host)
	l := r.load(loadOptions{})
	r.switchover()
	r.switchover()
	l.flows()
	l.finish()
	packets := slices.DeleteFunc(stop(), func(p packet) bool { return p.protocol != unix.IPPROTO_UDP })
	records := r.open(packets)
	for _, kind := range []wire.Kind{wire.KindOpen, wire.KindSegment, wire.KindProbe, wire.KindReport, wire.KindHeartbeat, wire.KindGrant, wire.KindAsk} {
		if !slices.ContainsFunc(records, func(rec record) bool { return rec.kind == kind }) {
			r.t.Fatalf("the recording has no record of kind %d", kind)
		}
	}
	return packets
}

// play sends each packet's payload, through change, to where it first went.
func (r *rig) play(packets []packet, change func([]byte) []byte) {
	r.t.Helper()
	host := r.LAN.Host("stranger")
	var socket *mcast.Socket
	host.Do(func() {
		iface, err := net.InterfaceByName(lan.Interface)
		r.must(err)
		socket, err = mcast.Bind(netip.AddrPortFrom(host.Addr, 0), mcast.Options{Interface: iface, Buffer: 1 << 20})
		r.must(err)
	})
	defer socket.Close()
	for i, p := range packets {
		data := change(bytes.Clone(p.payload))
		r.must(socket.Write([]mcast.Burst{{To: p.to, Data: data, Size: len(data)}}))
		if i%16 == 0 {
			time.Sleep(time.Millisecond)
		}
	}
}

func asRecorded(b []byte) []byte { return b }

func TestBadDatagramsChangeNothing(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	packets := r.recording()
	l := r.load(loadOptions{})
	rnd := rand.NewChaCha8([32]byte{})
	otherKey := seal.Keyring{Send: seal.Key{1}}
	sealer, out := seal.NewSealer(r.cfg.Cluster, wire.Sender{1}, seal.Keys{Data: otherKey, Control: otherKey}), wire.NewOutbox(wire.MinDatagram)
	changes := map[seal.Verdict]func([]byte) []byte{
		seal.Junk:   func(b []byte) []byte { _, _ = rnd.Read(b); return b },
		seal.Forged: func(b []byte) []byte { return b[:1+rnd.Uint64()%uint64(len(b)-1)] },
		seal.UnknownKey: func(b []byte) []byte {
			var h wire.Header
			h.Decode(b)
			out.Add(wire.Route{Audience: h.Audience}, wire.KindProbe, (&wire.Probe{Epoch: 1 << 30}).AppendTo(nil))
			return sealer.Seal(out)[0].Data
		},
		seal.Replayed: asRecorded,
	}
	began := time.Now()
	for verdict, change := range changes {
		r.play(packets, change)
		r.Await("every member counts "+verdict.String(), func(s report.Cluster) bool {
			return !slices.ContainsFunc(slices.Concat(s.Nodes, s.Arbiters), func(m report.Member) bool { return m.Counters["dropped_"+verdict.String()] == 0 })
		})
	}
	r.noSwap()
	r.figure("%d bad datagrams", len(changes)*len(packets))

	const line, logEvery = "dropped bad datagrams", 5 * time.Second
	for _, m := range r.Members() {
		m.Await(line, patience)
		if lines := strings.Count(m.Stderr(), line); lines > 1+int(time.Since(began)/logEvery) {
			t.Errorf("%s logged them %d times in %v", m.Name, lines, time.Since(began))
		}
	}
	r.within("gap", l.gap(), gapLimit)
	r.audit()
}

// A process that has just started remembers nothing, so each datagram is new to it.
func TestRecordingChangesNothingAfterRestarts(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	packets := r.recording()
	r.audit()
	r.Upstream.Kill()
	r.startUpstream()
	r.Arbiters[0].Kill()
	r.Arbiters[0].Start()
	for range 2 {
		r.recovers()
		r.crash()
		r.backup.Start()
	}
	before := r.recovers()

	r.loads = nil
	l := r.load(loadOptions{})
	r.play(packets, asRecorded)
	r.noSwap()
	after := r.recovers()
	for _, m := range r.Members()[1:] {
		if node(after, m).Counters["dropped_unproven"] <= node(before, m).Counters["dropped_unproven"] {
			t.Errorf("%s counted no recorded heartbeat", m.Name)
		}
	}
	r.within("gap", l.gap(), gapLimit)
	r.audit()
}

func TestRecordingChangesNothingAfterAColdStart(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	packets := r.recording()
	r.audit()
	for _, m := range r.Members() {
		m.Kill()
	}
	r.startMembers()
	r.noteRoles(r.AwaitHealth(report.OK))
	r.loads = nil
	l := r.load(loadOptions{})
	r.play(packets, asRecorded)
	r.noSwap()
	r.within("gap", l.gap(), gapLimit)
	r.audit()
}
