package lan

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Lose drops that share (0 to 1) of the packets to the host, and of those from it.
func (h *Host) Lose(share float64) {
	h.lan.t.Helper()
	h.LoseInbound(share)
	h.lan.drop(h.from() + chance(share))
}

// LoseInbound drops that share of the packets to the host. Applied to every
// host, it gives each hop that loss once.
func (h *Host) LoseInbound(share float64) {
	h.lan.t.Helper()
	h.lan.drop(h.to() + chance(share))
}

// CutTo drops what the host sends to the others. The way back stays open.
func (h *Host) CutTo(others ...*Host) {
	h.lan.t.Helper()
	for _, o := range others {
		h.lan.drop(h.from() + o.to())
	}
}

// Partition drops everything between these hosts and the rest, all at once.
func (l *LAN) Partition(side ...*Host) {
	l.t.Helper()
	var matches []string
	for _, h := range side {
		for _, other := range l.hosts {
			if !slices.Contains(side, other) {
				matches = append(matches, h.from()+other.to(), other.from()+h.to())
			}
		}
	}
	l.drop(matches...)
}

// Isolate drops everything to and from the host, which keeps its carrier.
func (h *Host) Isolate() {
	h.lan.t.Helper()
	h.lan.drop(h.from(), h.to())
}

// DropGroup makes the host deaf to one multicast group.
func (h *Host) DropGroup(group netip.AddrPort) {
	h.lan.t.Helper()
	h.lan.drop(fmt.Sprintf("%sip daddr %s udp dport %d", h.to(), group.Addr(), group.Port()))
}

// DropPort makes the host deaf to one UDP and TCP port.
func (h *Host) DropPort(port uint16) {
	h.lan.t.Helper()
	h.lan.drop(fmt.Sprintf("%smeta l4proto { tcp, udp } th dport %d", h.to(), port))
}

// DropUnicast makes the host deaf to UDP for its own address, as a firewall that
// passes only the groups would.
func (h *Host) DropUnicast() {
	h.lan.t.Helper()
	h.lan.drop(fmt.Sprintf("%sip daddr %s meta l4proto udp", h.to(), h.Addr))
}

// Narrow drops the host's packets, in and out, that are larger than mtu. It sends no ICMP.
func (h *Host) Narrow(mtu int) {
	h.lan.t.Helper()
	larger := fmt.Sprintf("meta l4proto udp ip length > %d", mtu)
	h.lan.drop(h.from()+larger, h.to()+larger)
}

// DropMulticast makes this a LAN that carries unicast only.
func (l *LAN) DropMulticast() {
	l.t.Helper()
	l.drop("ip daddr 224.0.0.0/4")
}

// Unplug pulls the cable: the host's interface stays up and loses its carrier.
func (h *Host) Unplug() {
	h.lan.t.Helper()
	h.lan.sw.ip("link set " + h.port + " down")
}

// ForgetNeighbours empties the host's ARP cache, as half a minute of silence would.
func (h *Host) ForgetNeighbours() {
	h.lan.t.Helper()
	h.ns.ip("neighbour flush dev " + Interface)
}

// LinkDown takes the host's interface down, so that its sends fail.
func (h *Host) LinkDown() {
	h.lan.t.Helper()
	h.ns.ip("link set " + Interface + " down")
}

// RemoveAddress leaves the host's interface up with no address.
func (h *Host) RemoveAddress() {
	h.lan.t.Helper()
	h.ns.ip("address flush dev " + Interface)
}

// DeleteInterface removes the host's interface, and its group memberships with it.
func (h *Host) DeleteInterface() {
	h.lan.t.Helper()
	h.ns.ip("link delete " + Interface)
	h.deleted = true
}

// Reconnect undoes Unplug, LinkDown, RemoveAddress and DeleteInterface. After
// a lost carrier, groups flow again once the host answers the switch's query,
// within about 100 ms.
func (h *Host) Reconnect() {
	h.lan.t.Helper()
	if h.deleted {
		h.CreateInterface()
		return
	}
	h.lan.sw.ip("link set " + h.port + " up")
	h.ns.ip("link set "+Interface+" up", "address replace "+h.address())
	h.awaitForwarding()
}

// Heal undoes every fault on the LAN.
func (l *LAN) Heal() {
	l.t.Helper()
	l.sw.nft("flush ruleset")
	for _, h := range l.hosts {
		h.Reconnect()
	}
}

// Dropped returns how many packets the switch has dropped since the last Heal.
func (l *LAN) Dropped() (packets int) {
	l.t.Helper()
	for _, counter := range strings.Split(l.sw.nft("list ruleset"), "counter packets")[1:] {
		var n int
		_, err := fmt.Sscan(counter, &n)
		must(l.t, err)
		packets += n
	}
	return packets
}

// drop discards matching packets in the switch, where no sender can tell. It
// spares ARP, or a one-way cut would soon be two-way, and IGMP, or a lost
// report would outlast the fault.
func (l *LAN) drop(matches ...string) {
	l.t.Helper()
	lines := []string{"add table bridge faults", "add chain bridge faults forward { type filter hook forward priority 0; }"}
	for _, m := range matches {
		lines = append(lines, "add rule bridge faults forward ip protocol != igmp "+m+" counter drop")
	}
	l.sw.nft(lines...)
}

func (h *Host) from() string { return fmt.Sprintf("iifname %q ", h.port) }
func (h *Host) to() string   { return fmt.Sprintf("oifname %q ", h.port) }

func chance(share float64) string {
	const scale = 1_000_000
	if share >= 1 {
		return ""
	}
	return fmt.Sprintf("numgen random mod %d < %.0f", scale, share*scale)
}
