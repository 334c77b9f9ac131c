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

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/test/lan"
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
	l.reaches(l.replies.count() + 1000)
	l.finish()
	packets := slices.DeleteFunc(stop(), func(p packet) bool { return p.protocol != unix.IPPROTO_UDP })
	records := r.open(packets)
	for _, kind := range []wire.Kind{wire.KindOpen, wire.KindFrame, wire.KindProbe, wire.KindProbeReply, wire.KindHeartbeat, wire.KindGrant, wire.KindCommand} {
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
	// The junk is spread out, so that it lasts long enough to count as evidence.
	began, step := time.Now(), 2*r.longestRule()/time.Duration(len(packets))
	for i, p := range packets {
		time.Sleep(time.Until(began.Add(time.Duration(i) * step)))
		data := change(bytes.Clone(p.payload))
		r.must(socket.Write([]mcast.Burst{{To: p.to, Data: data, Size: len(data)}}))
	}
}

func asRecorded(b []byte) []byte { return b }

func TestBadDatagramsChangeNothing(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	packets := r.recording()
	l := r.load(loadOptions{})
	rnd := rand.NewChaCha8([32]byte{})
	otherKey := seal.Keyring{Send: seal.Key{1}}
	sealer, out := seal.NewSealer(r.cfg.Cluster, wire.Salt{1}, seal.Keys{Data: otherKey, Control: otherKey}), wire.NewOutbox(wire.MinDatagram)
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

// To a process that has just started, each recorded datagram is new.
func TestRecordingChangesNothingAfterRestarts(t *testing.T) {
	for name, restarted := range map[string]func(*rig) []*lan.Member{
		// It then hears requests and confirms that the primary throws away.
		"the backup":          func(r *rig) []*lan.Member { return []*lan.Member{r.backup} },
		"all but the primary": func(r *rig) []*lan.Member { return []*lan.Member{r.Upstream, r.Arbiters[0], r.backup} },
		// The epochs then start again, below those in the recording.
		"all": (*rig).Members,
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, lan.ClusterOptions{})
			packets := r.recording()
			for _, m := range restarted(r) {
				m.Kill()
			}
			for _, m := range restarted(r) {
				if m == r.Upstream {
					r.startUpstream()
					r.loads = nil
				} else {
					m.Start()
				}
			}
			before := r.AwaitHealth(report.OK)
			r.noteRoles(before)
			r.play(packets, asRecorded)
			r.noSwap()
			if was, now := node(before, r.backup).Counters, node(r.recovers(), r.backup).Counters; now["dropped_unproven"] <= was["dropped_unproven"] || now["requests"] == 0 {
				t.Errorf("the backup did not hear the recording: %v", now)
			}
			r.load(loadOptions{})
			r.audit()
		})
	}
}
