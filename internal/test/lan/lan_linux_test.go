package lan

import (
	"bufio"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

func TestMain(m *testing.M) { MainWithBinary(m) }

var group = netip.MustParseAddrPort("239.77.0.1:7000")

const (
	unicastPort = 7001
	patience    = 10 * time.Second
)

// A peer is a host with a unicast socket and a member of the group.
type peer struct {
	*Host
	t                  *testing.T
	unicast, multicast *net.UDPConn
}

func newPeer(t *testing.T, h *Host) *peer {
	p := &peer{Host: h, t: t}
	h.Do(func() {
		ifi, err := net.InterfaceByName(Interface)
		must(t, err)
		// Bound to the address, a socket multicasts on its interface without a route.
		p.unicast, err = net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(h.Addr, unicastPort)))
		must(t, err)
		p.multicast, err = net.ListenMulticastUDP("udp4", ifi, net.UDPAddrFromAddrPort(group))
		must(t, err)
	})
	t.Cleanup(func() { _, _ = p.unicast.Close(), p.multicast.Close() })
	return p
}

// delivered sends n datagrams and counts those that arrive. A send error fails
// the test, because drops must be silent.
func (p *peer) delivered(n int, dst netip.AddrPort, at *net.UDPConn) (got int) {
	for range n {
		_, err := p.unicast.WriteToUDPAddrPort([]byte{1}, dst)
		must(p.t, err)
	}
	for {
		must(p.t, at.SetReadDeadline(time.Now().Add(30*time.Millisecond)))
		if _, err := at.Read(make([]byte, 1)); err != nil {
			return got
		}
		got++
	}
}

func (p *peer) reaches(o *peer) bool {
	return p.delivered(1, netip.AddrPortFrom(o.Addr, unicastPort), o.unicast) > 0
}

func (p *peer) multicastsTo(o *peer) bool { return p.delivered(1, group, o.multicast) > 0 }

func connected(t *testing.T, a, b *peer) {
	t.Helper()
	Eventually(t, patience, "traffic passes both ways", func() bool {
		return a.reaches(b) && b.reaches(a) && a.multicastsTo(b)
	})
}

func pair(t *testing.T) (l *LAN, a, b *peer) {
	l = New(t)
	a, b = newPeer(t, l.Host("a")), newPeer(t, l.Host("b"))
	connected(t, a, b)
	return l, a, b
}

func TestFaultsDropSilentlyAndHeal(t *testing.T) {
	type paths struct{ there, back, multicast bool }
	for name, c := range map[string]struct {
		fault func(l *LAN, a, b *Host)
		want  paths
	}{
		"cut":       {func(_ *LAN, a, b *Host) { a.CutTo(b) }, paths{back: true}},
		"isolate":   {func(_ *LAN, _, b *Host) { b.Isolate() }, paths{}},
		"unplug":    {func(_ *LAN, _, b *Host) { b.Unplug() }, paths{}},
		"lose all":  {func(_ *LAN, _, b *Host) { b.Lose(1) }, paths{}},
		"group":     {func(_ *LAN, _, b *Host) { b.DropGroup(group) }, paths{there: true, back: true}},
		"port":      {func(_ *LAN, _, b *Host) { b.DropPort(unicastPort) }, paths{back: true, multicast: true}},
		"multicast": {func(l *LAN, _, _ *Host) { l.DropMulticast() }, paths{there: true, back: true}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel() // LANs with the same addresses coexist.
			l, a, b := pair(t)
			c.fault(l, a.Host, b.Host)
			if got := (paths{a.reaches(b), b.reaches(a), a.multicastsTo(b)}); got != c.want {
				t.Errorf("open paths: %+v, want %+v", got, c.want)
			}
			l.Heal()
			connected(t, a, b)
		})
	}
}

func TestInterfaceFaultsHeal(t *testing.T) {
	for name, fault := range map[string]func(*Host){
		"down": (*Host).LinkDown, "no address": (*Host).RemoveAddress, "deleted": (*Host).DeleteInterface,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l, a, b := pair(t)
			fault(b.Host)
			if a.reaches(b) {
				t.Error("the host is still reachable")
			}
			l.Heal()
			Eventually(t, patience, "the host is back", func() bool { return a.reaches(b) && b.reaches(a) })
		})
	}
}

func TestLossIsPartial(t *testing.T) {
	_, a, b := pair(t)
	b.LoseInbound(0.25)
	got := 0
	for range 4 {
		got += a.delivered(200, group, b.multicast)
	}
	if got < 520 || got > 680 { // That is over six standard deviations.
		t.Errorf("%d of 800 arrived, want about 600", got)
	}
}

func TestSwitchSendsGroupsToMembersOnly(t *testing.T) {
	l, a, b := pair(t)
	outsider := l.Host("c")
	received := func() (packets int) {
		outsider.Do(func() {
			table, err := os.ReadFile("/proc/thread-self/net/dev")
			must(t, err)
			_, row, _ := strings.Cut(string(table), Interface+":")
			_, err = fmt.Sscan(row, new(int), &packets)
			must(t, err)
		})
		return packets
	}
	before := received()
	if got := a.delivered(200, group, b.multicast); got != 200 {
		t.Errorf("the member got %d of 200", got)
	}
	if got := received() - before; got > 20 { // Queries and ARP may arrive.
		t.Errorf("a host outside the group got %d packets", got)
	}
}

func TestProcessRunsOnItsHost(t *testing.T) {
	h := New(t).Host("a")
	p := h.Start("sh", "-c", "ip -d address show eth0; echo oops >&2; exit 3")
	if code := p.Wait(patience); code != 3 || p.Stderr() != "oops\n" {
		t.Errorf("exit %d, stderr %q", code, p.Stderr())
	}
	out := p.Stdout()
	if !strings.Contains(out, h.Addr.String()+"/24") || !strings.Contains(out, "gso_max_segs 1 ") || strings.Contains(out, "inet6") {
		t.Errorf("unexpected interface:\n%s", out)
	}
}

// state is the kernel's letter for a process, or "" once it is gone.
func state(pid int) string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if fields := strings.Fields(string(stat)); len(fields) > 2 && fields[2] != "Z" {
		return fields[2]
	}
	return ""
}

func TestFreezeThawKill(t *testing.T) {
	p := New(t).Host("a").Start("sh", "-c", "echo up; exec sleep 60")
	p.Await("up", patience)
	p.Freeze()
	Eventually(t, patience, "it stops", func() bool { return state(p.Pid()) == "T" })
	p.Thaw()
	Eventually(t, patience, "it goes on", func() bool { return state(p.Pid()) == "S" })
	p.Kill()
	if code := p.Wait(patience); code != -1 {
		t.Errorf("exit %d after a kill", code)
	}
}

func TestProcessesDieWithTheTest(t *testing.T) {
	const victimEnv = "UNDERSTUDY_LAN_VICTIM"
	if os.Getenv(victimEnv) != "" {
		p := New(t).Host("a").Start("sleep", "60")
		fmt.Println(p.Pid())
		<-p.Done()
		return
	}
	Require(t, "ip", "nft")
	victim := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), victimEnv+"=1")
	out, err := victim.StdoutPipe()
	must(t, err)
	must(t, victim.Start())
	var pid int
	_, err = fmt.Fscan(bufio.NewReader(out), &pid)
	must(t, err)
	if state(pid) == "" {
		t.Error("the process never ran")
	}
	must(t, victim.Process.Kill())
	_ = victim.Wait()
	Eventually(t, patience, "the orphan dies", func() bool { return state(pid) == "" })
}

// verdict records how Require ended a test.
type verdict struct {
	T
	ended string
}

func (v *verdict) Fatalf(string, ...any) { v.ended = "failed" }
func (v *verdict) Skipf(string, ...any)  { v.ended = "skipped" }

func TestMissingProgramSkipsExceptInCI(t *testing.T) {
	for ci, want := range map[string]string{"": "skipped", "true": "failed"} {
		t.Setenv("CI", ci)
		v := &verdict{T: t}
		Require(v, "no-such-program")
		if v.ended != want {
			t.Errorf("CI=%q: %q, want %q", ci, v.ended, want)
		}
	}
}
