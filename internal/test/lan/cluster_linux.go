package lan

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/understudy-ha/understudy/internal/report"
)

const (
	upstreamPort = 7400
	// commandTimeout is generous, because tests share their cores.
	commandTimeout = 20 * time.Second
)

// ClusterOptions are the departures from a default cluster.
type ClusterOptions struct {
	Arbiters int // There are 1 to 3, named x, y and z; 0 means 1.
	// Settings are added to the file, as TOML: "failover.beat": `"2ms"`.
	Settings map[string]string
	// HTTP makes the upstream an HTTP server at [Cluster.UpstreamAddress]. It is no
	// member: the caller starts it.
	HTTP bool
	// FIX does the same for a FIX venue named VENUE, whose client is GATEWAY.
	FIX bool
	// Quorum is the number of a quorum's nodes, named from a on; 0 means a pair.
	// Its LAN drops multicast.
	Quorum int
	// Service is the command of a node program that runs a service, in a quorum with no upstream.
	Service []string
	// Binary is the understudy command that sets the cluster up and runs it. The
	// default is [Binary].
	Binary string
}

// A Cluster is an upstream, nodes and arbiters, each on a host of its name.
type Cluster struct {
	LAN      *LAN
	Config   string // This is the path of understudy.toml.
	Desk     *Host  // Terminals and operators run here.
	Upstream *Member
	Nodes    []*Member
	A, B     *Member // These are the first two nodes, or the only one.
	Arbiters []*Member

	outside bool // The upstream is no member.
	binary  string
	service []string
}

// A Member is one service of a cluster.
type Member struct {
	*Host
	*Process          // This is the latest one started.
	Command  []string // Start runs this. Append flags to it, or replace it.
}

// Start runs the member's command, for the first time or again.
func (m *Member) Start() {
	m.lan.t.Helper()
	m.Process = m.Host.Start(m.Command[0], m.Command[1:]...)
}

// StartCluster returns a healthy cluster on a LAN of its own.
func StartCluster(t T, o ClusterOptions) *Cluster {
	t.Helper()
	c := NewCluster(New(t), o)
	c.Start()
	return c
}

// NewCluster runs `understudy init` and adds the hosts, but starts no member.
func NewCluster(l *LAN, o ClusterOptions) *Cluster {
	t := l.t
	t.Helper()
	dir := t.TempDir()
	c := &Cluster{LAN: l, outside: o.HTTP || o.FIX || o.Service != nil, service: o.Service,
		binary: cmp.Or(o.Binary, Binary(t)), Config: filepath.Join(dir, "understudy.toml")}
	c.Upstream = c.newMember("upstream", "upstream")
	var nodes []string
	for i := range cmp.Or(o.Quorum, 2) {
		n := c.AddNode(string(rune('a' + i)))
		nodes = append(nodes, n.Name+"="+n.Addr.String())
	}
	c.A, c.B = c.Nodes[0], c.Nodes[1%len(c.Nodes)]
	mode := "--quorum=" + strings.Join(nodes, ",")
	if o.Quorum > 0 {
		l.DropMulticast()
	} else {
		for _, name := range []string{"x", "y", "z"}[:max(o.Arbiters, 1)] {
			c.Arbiters = append(c.Arbiters, c.newMember(name, "arbiter", "--name", name))
		}
		mode = "--arbiters=" + strconv.Itoa(len(c.Arbiters))
	}
	c.Desk = l.Host("desk")

	upstream := []string{"--upstream", c.UpstreamAddress().String()}
	if o.HTTP {
		upstream = []string{"--upstream", "http://" + c.UpstreamAddress().String()}
	}
	if o.FIX {
		upstream = []string{"--upstream", "fix://" + c.UpstreamAddress().String() + "?sender=GATEWAY&target=VENUE"}
	}
	if o.Service != nil {
		upstream = []string{"--service"}
	}
	c.succeed(c.Desk.Start(c.binary, append([]string{"init", dir, "--network", Subnet, mode}, upstream...)...))
	c.configure(o.Settings)
	return c
}

func (c *Cluster) newMember(name string, args ...string) *Member {
	return &Member{Host: c.LAN.Host(name), Command: c.Command(args...).Args}
}

// AddNode adds a host for a node. It changes no file, and starts nothing.
func (c *Cluster) AddNode(name string) *Member {
	n := c.newMember(name, "node", "--name", name)
	if c.service != nil {
		n.Command = slices.Concat(c.service, []string{"--name", name, "--config", c.Config})
	}
	c.Nodes = append(c.Nodes, n)
	return n
}

// UpstreamAddress returns where the nodes look for the upstream.
func (c *Cluster) UpstreamAddress() netip.AddrPort {
	return netip.AddrPortFrom(c.Upstream.Addr, upstreamPort)
}

// configure relies on init leaving every default commented out.
func (c *Cluster) configure(settings map[string]string) {
	t := c.LAN.t
	t.Helper()
	file, err := os.ReadFile(c.Config)
	must(t, err)
	text := string(file)
	for _, setting := range slices.Sorted(maps.Keys(settings)) {
		table, key, _ := strings.Cut(setting, ".")
		header := "\n[" + table + "]\n"
		if !strings.Contains(text, header) {
			text += header
		}
		text = strings.Replace(text, header, header+key+" = "+settings[setting]+"\n", 1)
	}
	must(t, os.WriteFile(c.Config, []byte(text), 0o600))
}

// Members returns the upstream, the arbiters and the nodes.
func (c *Cluster) Members() []*Member {
	members := slices.Concat([]*Member{c.Upstream}, c.Arbiters, c.Nodes)
	if c.outside {
		return members[1:]
	}
	return members
}

// Start starts every member and waits until the cluster is healthy. Either node
// may become primary: ask [Cluster.Roles].
func (c *Cluster) Start() {
	c.LAN.t.Helper()
	for _, m := range c.Members() {
		m.Start()
	}
	c.AwaitHealth(report.OK)
}

// Command returns an understudy command for this cluster, for [Host.StartCmd].
func (c *Cluster) Command(args ...string) *exec.Cmd {
	c.LAN.t.Helper()
	return exec.Command(c.binary, slices.Concat(args, []string{"--config", c.Config})...)
}

// Run runs an understudy command on the desk and returns its standard output.
// It fails the test unless the command exits 0.
func (c *Cluster) Run(args ...string) string {
	c.LAN.t.Helper()
	return c.succeed(c.Desk.StartCmd(c.Command(args...)))
}

func (c *Cluster) succeed(p *Process) string {
	c.LAN.t.Helper()
	if code := p.Wait(commandTimeout); code != 0 {
		c.LAN.t.Fatalf("%s: exit %d\n%s", p.name, code, p.Stderr())
	}
	return p.Stdout()
}

// Status runs `understudy status`. If nobody answers, Health is empty.
func (c *Cluster) Status() (status report.Cluster) {
	t := c.LAN.t
	t.Helper()
	const noAnswer = 3
	p := c.Desk.StartCmd(c.Command("status", "--json"))
	if p.Wait(commandTimeout) == noAnswer {
		return status
	}
	if err := json.Unmarshal([]byte(p.Stdout()), &status); err != nil {
		t.Fatalf("%s: %v\n%s", p.name, err, p.Stderr())
	}
	return status
}

// Await returns the first status that is ok, and fails the test if none comes.
func (c *Cluster) Await(what string, ok func(report.Cluster) bool) report.Cluster {
	c.LAN.t.Helper()
	for deadline := time.Now().Add(commandTimeout); ; time.Sleep(20 * time.Millisecond) {
		status := c.Status()
		if ok(status) {
			return status
		}
		if time.Now().After(deadline) {
			c.LAN.t.Fatalf("not within %v: %s; health is %q, problems %q", commandTimeout, what, status.Health, status.Problems)
		}
	}
}

// AwaitHealth waits for that health.
func (c *Cluster) AwaitHealth(want report.Health) report.Cluster {
	c.LAN.t.Helper()
	return c.Await("health "+string(want), func(s report.Cluster) bool { return s.Health == want })
}

// Roles waits until there is a primary, and returns it and the other node.
func (c *Cluster) Roles() (primary, backup *Member) {
	c.LAN.t.Helper()
	return c.RolesIn(c.Await("a primary", func(s report.Cluster) bool { return s.Primary != nil }))
}

// RolesIn returns the primary that a status names, and the next node.
func (c *Cluster) RolesIn(status report.Cluster) (primary, backup *Member) {
	i := slices.IndexFunc(c.Nodes, func(n *Member) bool { return n.Name == *status.Primary })
	return c.Nodes[i], c.Nodes[(i+1)%len(c.Nodes)]
}
