package config

import (
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"
)

const quorumSample = `cluster = 7
[network]
interface = "10.0.0.0/16"
[upstream]
address = "10.0.0.9:7400"
[quorum]
[[node]]
name = "a"
address = "10.0.1.1:7420"
[[node]]
name = "b"
address = "10.0.2.1:7420"
[[node]]
name = "c"
address = "10.0.2.1:7422"
state = "elsewhere"
watch_port = 7424
`

func TestQuorumFile(t *testing.T) {
	dir, addr := t.TempDir(), netip.MustParseAddrPort
	nodes := []Node{{Name: "a", Address: addr("10.0.1.1:7420")}, {Name: "b", Address: addr("10.0.2.1:7420")},
		{Name: "c", Address: addr("10.0.2.1:7422"), State: dir + "/elsewhere", WatchPort: 7424}}
	for table, want := range map[string]Quorum{
		"": {AckDisk, 1 << 30},
		"[quorum]\nack = \"memory\"\nbacklog_bytes = \"8MiB\"": {AckMemory, 8 << 20},
	} {
		c, err := load(t, dir, strings.Replace(quorumSample, "[quorum]", table, 1))
		if err != nil || !c.IsQuorum() || c.Quorum != want || !reflect.DeepEqual(c.Nodes, nodes) {
			t.Errorf("with %q: %+v, %v", table, c, err)
		}
	}
}

func TestEachQuorumFaultNamesItsKeyAndCure(t *testing.T) {
	checkFaults(t, quorumSample, []fault{
		{"[quorum]", "[quorum]\nack = \"fsync\"", "quorum.ack", `"disk" or "memory"`},
		{"[quorum]", "[quorum]\nbacklog_bytes = 1", "quorum.backlog_bytes", "4.0 MiB"},
		{"[quorum]", "[[arbiter]]\nname = \"x\"", "arbiter", "remove"},
		{"[network]", "[network]\ncontrol_group = \"239.192.0.4:7404\"", "network", "no multicast"},
		{`address = "10.0.0.9:7400"`, `url = "fix://10.0.0.9:9000?sender=G&target=V"`, "upstream.url", "needs a pair"},
		{`address = "10.0.0.9:7400"`, "service = true\nurl = \"http://10.0.0.9/\"", "upstream.service", "remove upstream.address and upstream.url"},
		{"[quorum]", fiveMoreNodes(), "node", "three or five"},
		{`address = "10.0.1.1:7420"`, "", "node.address", "HOST:PORT"},
		{"10.0.1.1:7420", "10.0.1.1", "node.address", "HOST:PORT"},
		{"10.0.1.1:7420", "0.0.0.0:7420", "node.address", "one host"},
		{"10.0.1.1:7420", "10.0.1.1:65535", "node.address", "lower"},
		{"10.0.2.1:7422", "10.0.2.1:7421", "node.address", "share a port"},
		{`name = "b"`, `name = "a"`, "node.name", "its own name"},
		{`name = "b"`, "name = \"b\"\nwatch_port = 65536", "node.watch_port", "65535"},
	})
	checkFaults(t, sample, []fault{{"[limits]", "[quorum]\nack = \"disk\"", "quorum", "a pair has no such"}})
}

func fiveMoreNodes() (tables string) {
	for i := range 5 {
		tables += fmt.Sprintf("[[node]]\nname = \"n%d\"\naddress = \"10.0.3.%d:7420\"\n", i, i+1)
	}
	return tables
}
