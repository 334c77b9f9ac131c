package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/BurntSushi/toml"
	"github.com/dustin/go-humanize"
)

const formatVersion = 1

// file is the TOML as written, before defaults and checks. Its fields have the
// names of those in [Config], which is how [Config.Complete] pairs them.
type file struct {
	Version value `toml:"version"`
	Cluster value `toml:"cluster"`
	Network struct {
		Interface     string `toml:"interface"`
		MTU           value  `toml:"mtu"`
		SocketBuffer  value  `toml:"socket_buffer"`
		BusyPoll      value  `toml:"busy_poll"`
		RequestGroup  value  `toml:"request_group"`
		ConfirmGroup  value  `toml:"confirm_group"`
		ResponseGroup value  `toml:"response_group"`
		ControlGroup  value  `toml:"control_group"`
	} `toml:"network"`
	Upstream struct {
		Address       value `toml:"address"`
		URL           value `toml:"url"`
		Service       value `toml:"service"`
		StreamTimeout value `toml:"stream_timeout"`
	} `toml:"upstream"`
	Connector connectorFile `toml:"connector"`
	FIX       fixFile       `toml:"fix"`
	Failover  struct {
		Beat          value `toml:"beat"`
		PrimaryMisses value `toml:"primary_misses"`
		BackupMisses  value `toml:"backup_misses"`
		GrantValidity value `toml:"grant_validity"`
	} `toml:"failover"`
	Quorum quorumFile `toml:"quorum"`
	Limits struct {
		Streams          value `toml:"streams"`
		QueueBytes       value `toml:"queue_bytes"`
		IdempotencyBytes value `toml:"idempotency_bytes"`
	} `toml:"limits"`
	Keys struct {
		Data     string `toml:"data"`
		Control  string `toml:"control"`
		Terminal string `toml:"terminal"`
	} `toml:"keys"`
	Hooks hooksTable `toml:"hooks"`
	Nodes []struct {
		Name      string `toml:"name"`
		Address   value  `toml:"address"`
		WatchPort value  `toml:"watch_port"`
		State     string `toml:"state"`
	} `toml:"node"`
	Arbiters []struct {
		Name   string `toml:"name"`
		Weight value  `toml:"weight"`
		State  string `toml:"state"`
	} `toml:"arbiter"`
}

// parse reports every fault of the file at once.
func parse(text []byte, dir string) (*Config, error) {
	var written map[string]any
	if err := toml.Unmarshal(text, &written); err != nil {
		return nil, err
	}
	var f file
	err := toml.Unmarshal(text, &f)
	if f.Version != "" && f.Version != value(fmt.Sprint(formatVersion)) {
		return nil, fmt.Errorf("version: this release reads version %d, not %q: upgrade understudy on this host", formatVersion, f.Version)
	}
	k := &checker{dir: dir}
	k.spelling(nil, written, reflect.TypeFor[file]())
	if err != nil {
		return nil, errors.Join(append(k.faults, err)...)
	}
	return f.config(k)
}

// config fills in the defaults and checks the values. Its error has all of k's faults.
func (f *file) config(k *checker) (*Config, error) {
	if f.Cluster == "" {
		k.fail("cluster", "missing: copy the number from the other hosts' file")
	}
	c := &Config{
		Cluster:  uint32(k.number("cluster", f.Cluster, 1, 1, math.MaxUint32)),
		Network:  f.network(k),
		Failover: f.failover(k),
		Quorum:   f.quorum(k),
		Limits: Limits{
			Streams:          int(k.number("limits.streams", f.Limits.Streams, 16384, 1, 1<<20)),
			QueueBytes:       k.size("limits.queue_bytes", f.Limits.QueueBytes, 256*humanize.MiByte, 16*humanize.MiByte, humanize.TiByte),
			IdempotencyBytes: k.size("limits.idempotency_bytes", f.Limits.IdempotencyBytes, 256*humanize.MiByte, 8*humanize.MiByte, 64*humanize.GiByte),
		},
		Keys: Keys{
			Data:     k.path(cmp.Or(f.Keys.Data, "data.key")),
			Control:  k.path(cmp.Or(f.Keys.Control, "control.key")),
			Terminal: k.path(cmp.Or(f.Keys.Terminal, "terminal.key")),
		},
		Hooks: f.Hooks.check(k),
		dir:   k.dir,
	}
	c.Upstream = f.upstream(k)
	c.Upstream.StreamTimeout = k.timeout("upstream.stream_timeout", f.Upstream.StreamTimeout, 30*time.Second, c.Failover.Beat)
	c.Connector = f.connector(k, c.Upstream)
	c.FIX = f.fix(k, c.Upstream)
	if c.Keys.Data == c.Keys.Control {
		k.fail("keys.control", "the same file as keys.data, so any terminal could command the cluster: give each its own")
	}
	c.Nodes, c.Arbiters = f.members(k)
	return c, errors.Join(k.faults...)
}

func (f *file) network(k *checker) Network {
	taken := map[netip.AddrPort]string{}
	group := func(key string, v value) netip.AddrPort {
		if f.isQuorum() {
			return netip.AddrPort{}
		}
		g := k.group(key, v)
		if other, ok := taken[g]; ok && g.IsValid() {
			k.fail(key, "the same as %s: give each group its own address", other)
		}
		taken[g] = key
		return g
	}
	return Network{
		Interface:     k.networkInterface(f.Network.Interface),
		MTU:           int(k.number("network.mtu", f.Network.MTU, 1500, 576, 9000)),
		SocketBuffer:  k.size("network.socket_buffer", f.Network.SocketBuffer, 4*humanize.MiByte, 64*humanize.KiByte, 512*humanize.MiByte),
		NoBusyPoll:    !k.boolean("network.busy_poll", f.Network.BusyPoll, true),
		RequestGroup:  group("network.request_group", f.Network.RequestGroup),
		ConfirmGroup:  group("network.confirm_group", f.Network.ConfirmGroup),
		ResponseGroup: group("network.response_group", f.Network.ResponseGroup),
		ControlGroup:  group("network.control_group", f.Network.ControlGroup),
	}
}

func (f *file) failover(k *checker) Failover {
	const usualBeat = 10 * time.Millisecond
	beat := k.duration("failover.beat", f.Failover.Beat, usualBeat)
	if beat < time.Millisecond || beat > 10*time.Second {
		k.fail("failover.beat", `%v is out of range: use "1ms" to "10s"`, beat)
		beat = usualBeat
	}
	// One miss is no evidence: a beat that is only late would swap the roles.
	primary := k.number("failover.primary_misses", f.Failover.PrimaryMisses, 5, 2, 10000)
	// Any member is marked down after this many, so fewer would cut the primary's time short.
	backup := k.number("failover.backup_misses", f.Failover.BackupMisses, max(20, primary), primary, 10000)
	return Failover{
		Beat:          beat,
		PrimaryMisses: int(primary),
		BackupMisses:  int(backup),
		GrantValidity: k.timeout("failover.grant_validity", f.Failover.GrantValidity, beat*time.Duration(primary), beat),
	}
}

func (f *file) members(k *checker) (nodes []Node, arbiters []Arbiter) {
	if f.isQuorum() {
		return f.quorumNodes(k), nil
	}
	if len(f.Nodes) != 2 {
		k.fail("node", "found %d: write exactly two [[node]] tables, or for a quorum give each an address", len(f.Nodes))
	}
	if len(f.Arbiters) == 0 {
		k.fail("arbiter", "found none: write at least one [[arbiter]] table")
	}
	for _, n := range f.Nodes {
		nodes = append(nodes, Node{
			Name:      k.name("node.name", n.Name),
			WatchPort: k.watchPort(n.WatchPort),
			State:     k.path(n.State),
		})
	}
	for _, a := range f.Arbiters {
		weight := int(k.number("arbiter.weight", a.Weight, 100, 1, math.MaxUint16))
		if i := slices.IndexFunc(arbiters, func(b Arbiter) bool { return b.Weight == weight }); i >= 0 {
			k.fail("arbiter.weight", "%q and %q both weigh %d: give each arbiter its own weight", arbiters[i].Name, a.Name, weight)
		}
		arbiters = append(arbiters, Arbiter{Name: k.name("arbiter.name", a.Name), Weight: weight, State: k.path(a.State)})
	}
	return nodes, arbiters
}
