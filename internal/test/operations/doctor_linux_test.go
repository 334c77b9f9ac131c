package operations

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/understudy-ha/understudy/internal/keyring"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

// doctor checks that it finds so many faults, and says each text.
func (s *site) doctor(file string, faults int, texts ...string) {
	s.Helper()
	output := s.ends(s.onDesk(file, "doctor"), min(faults, 1), texts...)
	if got := strings.Count("\n"+output, "\nfault "); got != faults {
		s.Fatalf("%d faults, want %d:\n%s", got, faults, output)
	}
}

func (s *site) edited(old, replacement string) string {
	file := s.copyOf("data.key", "control.key")
	s.must(os.WriteFile(file, []byte(strings.Replace(s.read(file), old, replacement, 1)), 0o600))
	return file
}

func TestDoctorPassesAGoodLAN(t *testing.T) {
	s := prepare(t)
	s.doctor(s.Config, 1, "nothing of this cluster is heard on eth0")
	s.Start()
	s.doctor(s.Config, 0, "ok       node a", "ok       node b", "ok       arbiter x", "ok       upstream", "ok       querier", "ok       rp_filter")
	s.doctor(s.copyOf("data.key"), 0, "skipped  control key", "from it (request, confirm, response)\n", "ok       upstream")
	s.doctor(s.copyOf("control.key"), 0, "skipped  data key", "ok       arbiter x")
	s.doctor(s.edited("# socket_buffer = \"4MiB\"", "socket_buffer = \"512MiB\""), 0, "warning  buffers", "net.core.rmem_max=536870912")
	s.Arbiters[0].Kill()
	s.doctor(s.Config, 1, "arbiter x    no answer")
}

func TestDoctorNamesABlockedGroup(t *testing.T) {
	const in, out = "does not pass from it to this host", "does not pass from this host to it"
	for name, check := range map[string]func(*site){
		"requests to one node": func(s *site) {
			s.B.DropGroup(s.cfg.Network.RequestGroup)
			s.doctor(s.copyOf("data.key"), 1, fmt.Sprintf("node b       blocked: the request group (%s) %s", s.cfg.Network.RequestGroup, out))
		},
		"responses to here": func(s *site) {
			s.Desk.DropGroup(s.cfg.Network.ResponseGroup)
			s.doctor(s.copyOf("data.key"), 2, fmt.Sprintf("node a       blocked: the response group (%s) %s", s.cfg.Network.ResponseGroup, in))
		},
		"control to here": func(s *site) {
			s.Desk.DropGroup(s.cfg.Network.ControlGroup)
			s.doctor(s.Config, 3, fmt.Sprintf("node a       blocked: the control group (%s) %s", s.cfg.Network.ControlGroup, in))
		},
		"all to the arbiter": func(s *site) {
			s.Desk.CutTo(s.Arbiters[0].Host)
			s.doctor(s.Config, 1, fmt.Sprintf("arbiter x    blocked: the control group (%s) %s", s.cfg.Network.ControlGroup, out))
		},
		"the far host's reverse path": func(s *site) {
			far := s.Arbiters[0].Host
			var err error
			far.Do(func() { err = os.WriteFile("/proc/sys/net/ipv4/conf/all/rp_filter", []byte("1"), 0) })
			s.must(err)
			s.ip(far, "route", "add", "unreachable", s.Desk.Addr.String())
			s.doctor(s.Config, 1, "by a strict rp_filter", "`ip route get "+s.Desk.Addr.String()+"`")
		},
		"all to the upstream": func(s *site) {
			s.Desk.CutTo(s.Upstream.Host)
			s.doctor(s.Config, 1, fmt.Sprintf("blocked: upstream.address (%s) %s", s.cfg.Upstream.Address, out))
		},
		"large datagrams": func(s *site) {
			s.ip(s.B.Host, "link", "set", lan.Interface, "mtu", "1200")
			s.doctor(s.Config, 1, "node b       small datagrams pass", "1500 bytes")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := prepare(t)
			s.Start()
			check(s)
		})
	}
}

func TestDoctorNamesAMistakeOnThisHost(t *testing.T) {
	s := prepare(t)
	s.Start()
	for _, key := range []string{"data", "control"} {
		file := s.copyOf("data.key", "control.key")
		path := filepath.Join(filepath.Dir(file), key+".key")
		s.must(os.Chmod(path, 0o644))
		s.doctor(file, 1, "chmod 600 "+path)
		s.must(os.Remove(path))
		s.must(keyring.Create(path))
		s.doctor(file, 1, "wrong key: this host has", "cure: copy "+path)
	}
	ahead := s.copyOf("data.key")
	s.ends(s.onDesk(ahead, "keys", "add"), 0)
	s.ends(s.onDesk(ahead, "keys", "use"), 0)
	s.doctor(ahead, 3, "a step of the rotation has not reached it")

	s.doctor(s.edited(lan.Subnet, "lo"), 1, "wrong interface", `set network.interface = "`+lan.Subnet)
	s.doctor(s.edited(lan.Subnet, "eth7"), 1, `no interface matches "eth7"`)
	s.doctor(s.edited(fmt.Sprint("cluster = ", s.cfg.Cluster), "cluster = 7"), 1, "wrong cluster")
	s.doctor(s.edited("[limits]", "[limit]"), 1, "limit: unknown key")
}

func TestDoctorWarnsOfAMissingQuerier(t *testing.T) {
	s := prepare(t)
	s.ip(s.Desk, "link", "add", "lone", "up", "type", "veth", "peer", "name", "far")
	s.ip(s.Desk, "link", "set", "far", "up")
	s.ip(s.Desk, "address", "add", "10.78.0.1/24", "dev", "lone")
	s.ends(s.onDesk(s.edited(lan.Subnet, "lone"), "doctor", "--querier-wait", "300ms"), 1, "warning  querier")
}
