package faults

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"os"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"

	"github.com/understudy-ha/understudy/internal/keyring"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A packet is an IPv4 packet, with the payload of its UDP or TCP.
type packet struct {
	protocol int
	from     netip.Addr
	to       netip.AddrPort
	payload  []byte
}

// tap records what passes a host's interface, either way, until stop is called.
func (r *rig) tap(h *lan.Host) (stop func() []packet) {
	r.t.Helper()
	var fd int
	var err error
	everything := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	h.Do(func() {
		fd, err = unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, int(everything))
	})
	r.must(err)
	r.must(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, 4<<20))
	file := os.NewFile(uintptr(fd), "tap")
	r.t.Cleanup(func() { _ = file.Close() })
	recorded := make(chan []packet, 1)
	go func() {
		var packets []packet
		for buf := make([]byte, 1<<16); ; {
			n, err := file.Read(buf)
			if err != nil {
				recorded <- packets
				return
			}
			if p, ok := parsePacket(bytes.Clone(buf[:n])); ok {
				packets = append(packets, p)
			}
		}
	}()
	return func() []packet {
		_ = file.Close()
		return <-recorded
	}
}

func parsePacket(b []byte) (p packet, ok bool) {
	h, err := ipv4.ParseHeader(b)
	if err != nil || h.Version != ipv4.Version || h.Protocol == unix.IPPROTO_IGMP {
		return p, false
	}
	b = b[h.Len:]
	p = packet{protocol: h.Protocol, from: netip.AddrFrom4([4]byte(h.Src.To4())), payload: b[8:],
		to: netip.AddrPortFrom(netip.AddrFrom4([4]byte(h.Dst.To4())), binary.BigEndian.Uint16(b[2:]))}
	if p.protocol == unix.IPPROTO_TCP {
		p.payload = b[4*(b[12]>>4):]
	}
	return p, true
}

// A record is one of those in a packet.
type record struct {
	packet
	wire.Header
	kind  wire.Kind
	items int // A frame holds so many whole requests or answers.
}

// open decrypts the UDP packets with the cluster's keys.
func (r *rig) open(packets []packet) (records []record) {
	r.t.Helper()
	data, err := keyring.Load("keys.data", r.cfg.Keys.Data)
	r.must(err)
	control, err := keyring.Load("keys.control", r.cfg.Keys.Control)
	r.must(err)
	opener := seal.NewOpener(r.cfg.Cluster, wire.Salt{}, seal.Keys{Data: data, Control: control})
	terminals := map[wire.Address]*seal.Opener{}
	for a := range opener.Overhear {
		opener.Overhear[a] = true
	}
	for _, p := range packets {
		if p.protocol != unix.IPPROTO_UDP {
			continue
		}
		var d wire.Datagram
		d.Decode(p.payload)
		if d.Role == wire.ToTerminal && terminals[d.To] == nil {
			continue // The tap began between a request and its response.
		}
		by := opener
		if d.Role == wire.ToTerminal {
			by = terminals[d.To]
		}
		if verdict := by.Open(mono.Now(), bytes.Clone(p.payload), &d); verdict != seal.Opened {
			r.t.Fatalf("a datagram from %s to %s is %s", p.from, p.to, verdict)
		}
		if from := d.Sender.Address(); d.Role == wire.FromTerminal && terminals[from] == nil {
			terminals[from] = seal.NewOpener(r.cfg.Cluster, d.Salt, seal.Keys{Terminal: data.Send.Issue(d.Terminal)})
		}
		for kind, body, ok := d.Records.Next(); ok; kind, body, ok = d.Records.Next() {
			rec := record{packet: p, Header: d.Header, kind: kind}
			if kind == wire.KindFrame {
				rec.items = wholeItems(body)
			}
			records = append(records, rec)
		}
	}
	return records
}

func wholeItems(frame []byte) (n int) {
	var f wire.Frame
	var s wire.Segment
	f.Decode(frame)
	for f.Next(&s) {
		for item, rest := wire.NextItem(s.Data); item != nil && s.Shape != wire.ItemPart; item, rest = wire.NextItem(rest) {
			n++
		}
	}
	return n
}

// items counts the requests or answers that went to an audience.
func items(records []record, a wire.Audience) (n int) {
	for _, rec := range records {
		if rec.Audience == a {
			n += rec.items
		}
	}
	return n
}
