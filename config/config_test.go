package config

import (
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const sample = `version = 1
cluster = 7
[network]
interface = "10.0.0.0/24"
request_group = "239.192.0.1:7401"
confirm_group = "239.192.0.2:7402"
response_group = "239.192.0.3:7403"
control_group = "239.192.0.4:7404"
[upstream]
address = "10.0.0.9:7400"
[failover]
[limits]
[keys]
[[node]]
name = "a"
[[node]]
name = "b"
state = "elsewhere"
[[arbiter]]
name = "x"
`

func load(t *testing.T, dir, text string) (*Config, error) {
	t.Helper()
	path := filepath.Join(dir, "understudy.toml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	c, err := Load(path)
	if err != nil {
		return nil, err
	}
	// Every service completes what Load gave it, so that must change nothing.
	if again, err := c.Complete(); err != nil || !reflect.DeepEqual(again, c) {
		t.Errorf("Complete gives %+v, %v\nfor %+v", again, err, c)
	}
	return c, nil
}

func TestDefaultsHoweverTheFileIsSaved(t *testing.T) {
	dir := t.TempDir()
	addr := netip.MustParseAddrPort
	want := &Config{
		Cluster: 7,
		Network: Network{"10.0.0.0/24", 1500, 4 << 20, false,
			addr("239.192.0.1:7401"), addr("239.192.0.2:7402"), addr("239.192.0.3:7403"), addr("239.192.0.4:7404")},
		Upstream: Upstream{Address: addr("10.0.0.9:7400"), StreamTimeout: 30 * time.Second},
		Failover: Failover{10 * time.Millisecond, 5, 20, 50 * time.Millisecond},
		Limits:   Limits{16384, 256 << 20, 256 << 20},
		Nodes:    []Node{{Name: "a"}, {Name: "b", State: dir + "/elsewhere"}},
		Arbiters: []Arbiter{{Name: "x", Weight: 100}},
		Keys:     Keys{dir + "/data.key", dir + "/control.key", dir + "/terminal.key"},
		Hooks:    Hooks{Timeout: 5 * time.Second},
		dir:      dir,
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	if err != nil {
		t.Fatal(err)
	}
	for form, text := range map[string]string{
		"clean":            sample,
		"CRLF":             strings.ReplaceAll(sample, "\n", "\r\n"),
		"BOM":              "\uFEFF" + sample,
		"UTF-16":           utf16,
		"other case":       strings.NewReplacer("[network]", "[Network]", "name = \"a\"", "NAME = \"a\"").Replace(sample),
		"dotted keys":      "upstream.address = \"10.0.0.9:7400\"\n" + strings.Replace(sample, "[upstream]\naddress", "#", 1),
		"no final newline": strings.TrimSpace(sample),
	} {
		if got, err := load(t, dir, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v\nwant %+v", form, got, err, want)
		}
	}
}

func TestBusyPollCanBeTurnedOff(t *testing.T) {
	c, err := load(t, t.TempDir(), strings.Replace(sample, "[network]", "[network]\nbusy_poll = false", 1))
	if err != nil || !c.Network.NoBusyPoll {
		t.Errorf("got %+v, %v", c, err)
	}
}

// A fault is a change to a good file, and what its error must mention.
type fault struct{ old, text, key, cure string }

func TestEachFaultNamesItsKeyAndCure(t *testing.T) {
	checkFaults(t, sample, []fault{
		{"[failover]", "[failover]\nbaet = \"5ms\"", "failover.baet: unknown key", "beat, primary_misses"},
		{"[failover]", "[fallover]\nbeat = \"5ms\"", "fallover: unknown key", "failover"},
		{"version = 1", `failovr.beat = "5ms"`, "failovr: unknown key", "failover"},
		{"[limits]", "[conector.tls]", "conector: unknown key", "connector"},
		{"[limits]", "[limits.of.mine]", "limits.of: unknown key", "streams"},
		{`name = "x"`, "name = \"x\"\nfailover.beat = \"5ms\"", "arbiter.failover: unknown key", "the table above"},
		{"[failover]", "[failover]\nbeat.ms = 5", "failover.beat", "type"},
		{"[failover]", "[failover]\nbeat = \"5ms\"\nBeat = \"6ms\"", "failover.beat", "also written as Beat"},
		{"[failover]", "[failover]\n[FAILOVER]", "failover", "also written as FAILOVER"},
		{`name = "a"`, "name = \"a\"\nName = \"c\"", "node.name", "also written as Name"},
		{sample, strings.Join(strings.Split(sample, ""), "\x00"), "UTF-16", "save it as UTF-8"},
		{`name = "a"`, "name = \"a\"\nport = 1", "node.port: unknown key", "watch_port"},
		{"[failover]", "[hooks]\nrole_change = \"notify a\"\n[failover]", "hooks.role_change", "list the program"},
		{"[failover]", "[hooks]\nrole_change = [\"notify\", 1]\n[failover]", "hooks.role_change", "list the program"},
		{"[failover]", "[hooks]\ntimeout = \"0s\"\n[failover]", "hooks.timeout", `"5s"`},
		{"[failover]", "[failover]\nbeat = 10", "failover.beat", "unit"},
		{"[failover]", "[failover]\nbeat = \"10\"", "failover.beat", "unit"},
		{"[failover]", "[failover]\nbeat = \"\"", "failover.beat", "remove"},
		{"[failover]", "[failover]\nbeat = \"-1ms\"", "failover.beat", `"1ms" to "10s"`},
		{"[failover]", "[failover]\nprimary_misses = 0", "failover.primary_misses", "from 2"},
		{"[failover]", "[failover]\nbackup_misses = 4", "failover.backup_misses", "from 5"},
		{"[failover]", "[failover]\ngrant_validity = \"5ms\"", "failover.grant_validity", "longer than failover.beat"},
		{"[upstream]", "[upstream]\nstream_timeout = \"1ms\"", "upstream.stream_timeout", "longer than failover.beat"},
		{"[limits]", "[limits]\nqueue_bytes = \"1MiB\"", "limits.queue_bytes", "16 MiB"},
		{"[limits]", "[limits]\nqueue_bytes = \"1,5GiB\"", "limits.queue_bytes", "use a size"},
		{"[network]", "[network]\nmtu = 65536", "network.mtu", "576 to 9000"},
		{"[network]", "[network]\nbusy_poll = \"off\"", "network.busy_poll", "true nor false"},
		{"[keys]", "[keys]\ndata = \"control.key\"", "keys.control", "its own"},
		{"239.192.0.1:7401", "10.0.0.1:7401", "network.request_group", "239.0.0.0/8"},
		{"239.192.0.1:7401", "239.192.0.1", "network.request_group", "port"},
		{"239.192.0.1:7401", "239.192.0.2:7402", "network.confirm_group", "its own"},
		{"10.0.0.0/24", "10.0.0.1", "network.interface", "subnet"},
		{"10.0.0.9:7400", "10.0.0.9", "upstream.address", "HOST:PORT"},
		{"10.0.0.9:7400", "0.0.0.0:7400", "upstream.address", "one host"},
		{"cluster = 7", "", "cluster", "copy"},
		{"version = 1", "version = 2\nnovel = 1", "version", "upgrade"},
		{`name = "a"`, `name = "../a"`, "node.name", "a-z"},
		{`name = "x"`, `name = "a"`, "arbiter.name", "its own name"},
		{"[[node]]\nname = \"a\"", "", "node", "exactly two"},
		{"[[arbiter]]\nname = \"x\"", "", "arbiter", "at least one"},
		{"[[arbiter]]", "[[arbiter]]\nname = \"y\"\n[[arbiter]]", "arbiter.weight", "its own weight"},
	})
}

func checkFaults(t *testing.T, good string, faults []fault) {
	t.Helper()
	for _, c := range faults {
		_, err := load(t, t.TempDir(), strings.Replace(good, c.old, c.text, 1))
		if err == nil || !strings.Contains(err.Error(), c.key) || !strings.Contains(err.Error(), c.cure) || strings.Contains(err.Error(), "\n") {
			t.Errorf("with %q: got %v, want one fault with %q and %q", c.text, err, c.key, c.cure)
		}
	}
}

func TestEnvironment(t *testing.T) {
	dir, credentials := t.TempDir(), t.TempDir()
	t.Setenv("STATE_DIRECTORY", "")
	c, err := load(t, dir, sample)
	if err != nil {
		t.Fatal(err)
	}
	if got := c.StateDir("a"); got != dir+"/state/a" {
		t.Errorf("state of a is in %s", got)
	}

	if err := os.WriteFile(credentials+"/understudy-control.key", nil, 0o400); err != nil {
		t.Fatal(err)
	}
	t.Setenv("UNDERSTUDY_CONFIG", dir+"/understudy.toml")
	t.Setenv("CREDENTIALS_DIRECTORY", credentials)
	t.Setenv("STATE_DIRECTORY", "/var/lib/understudy:/var/lib/other")
	c, err = Load("")
	if err != nil {
		t.Fatal(err)
	}
	got := []string{c.Keys.Data, c.Keys.Control, c.StateDir("a"), c.StateDir("b")}
	want := []string{dir + "/data.key", credentials + "/understudy-control.key", "/var/lib/understudy/a", dir + "/elsewhere"}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestChooseInterface(t *testing.T) {
	on := func(name string, flags net.Flags, addrs ...string) link {
		l := link{Interface: &net.Interface{Name: name, Flags: flags}}
		for _, a := range addrs {
			l.addrs = append(l.addrs, netip.MustParsePrefix(a))
		}
		return l
	}
	links := []link{
		on("eth0", net.FlagUp, "192.168.0.5/24", "10.0.0.5/24"),
		on("eth1", net.FlagUp, "10.0.1.5/24"),
		on("eth2", 0, "172.16.0.5/24"),
		on("eth3", net.FlagUp),
		on("lo", net.FlagUp|net.FlagLoopback, "127.0.0.1/8", "10.0.0.100/24"),
		on("vip", net.FlagUp, "10.0.0.101/32", "10.2.0.1/32"),
	}
	for setting, want := range map[string]string{
		"10.0.0.0/24":   "eth0 10.0.0.5",
		"eth1":          "eth1 10.0.1.5",
		"lo":            "lo 127.0.0.1",
		"10.2.0.0/24":   "vip 10.2.0.1",
		"10.0.0.0/16":   "both eth0 and eth1",
		"172.16.0.0/24": "eth2 is down",
		"eth3":          "eth3 has no IPv4 address",
		"10.9.0.0/24":   "which has eth0 [192.168.0.5/24 10.0.0.5/24], eth1",
	} {
		var got string
		if ifi, addr, err := choose(links, setting); err != nil {
			got = err.Error()
		} else {
			got = ifi.Name + " " + addr.String()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", setting, got, want)
		}
	}
}
