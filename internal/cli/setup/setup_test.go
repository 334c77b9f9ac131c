package setup

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/understudy-ha/understudy/config"
)

var usual = Options{Network: "10.0.0.0/24", Upstream: "10.0.0.9:7400", Arbiters: 2}

func TestCommentsShowTheRealDefaults(t *testing.T) {
	path, err := Write(t.TempDir(), usual)
	if err != nil {
		t.Fatal(err)
	}
	asWritten, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	if a := asWritten.Arbiters; len(a) != 2 || a[0].Name != "x" || a[1].Name != "y" || a[1].Weight >= a[0].Weight {
		t.Errorf("arbiters %+v, want x and a lighter y", a)
	}
	text, _ := os.ReadFile(path)
	spelledOut := regexp.MustCompile(`(?m)^# (\w+ = )`).ReplaceAll(text, []byte("$1"))
	if len(spelledOut) == len(text) {
		t.Fatal("the file shows no defaults")
	}
	if err := os.WriteFile(path, spelledOut, 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := config.Load(path); err != nil || !reflect.DeepEqual(got, asWritten) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, asWritten)
	}
}

func TestFailureLeavesTheDirectoryAsItWas(t *testing.T) {
	for _, name := range []string{"understudy.toml", "data.key", "control.key"} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, name), []byte("mine"), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := Write(dir, usual)
		text, _ := os.ReadFile(filepath.Join(dir, name))
		entries, _ := os.ReadDir(dir)
		if err == nil || string(text) != "mine" || len(entries) != 1 {
			t.Errorf("over %s: got %v, and left %v", name, err, entries)
		}
	}
	dir := t.TempDir()
	_, err := Write(dir, Options{Network: "lo\"\nmtu = 600", Upstream: usual.Upstream})
	if entries, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), "network.interface") || len(entries) != 0 {
		t.Errorf("with a bad network: got %v, and left %v", err, entries)
	}
}

func TestGroupsStayInScope(t *testing.T) {
	scope := netip.MustParsePrefix("239.192.0.0/14")
	seen := map[netip.AddrPort]bool{}
	for range 1000 {
		for _, g := range randomGroups() {
			if !scope.Contains(g.Addr()) || g.Port() < 1024 || g.Port() >= 32768 {
				t.Fatalf("picked %v", g)
			}
			seen[g] = true
		}
	}
	if len(seen) < 3900 {
		t.Errorf("only %d of 4000 groups differ", len(seen))
	}
}

func TestQuorumNodesOnOneHostGetTheirOwnPorts(t *testing.T) {
	nodes, err := ParseNodes([]string{"a=10.0.0.1", "b=10.0.0.1", "c=10.0.0.3:9000"})
	if err != nil {
		t.Fatal(err)
	}
	path, err := Write(t.TempDir(), Options{Network: "10.0.0.0/24", Upstream: "10.0.0.9:7400", Quorum: nodes})
	if err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(cfg.NodeAddresses()); got != "[10.0.0.1:7420 10.0.0.1:7422 10.0.0.3:9000]" || !cfg.IsQuorum() {
		t.Errorf("the nodes are at %s", got)
	}
}

func TestNamesStayNames(t *testing.T) {
	nodes, err := ParseNodes([]string{"a=localhost", "b=localhost", "c=10.0.0.3"})
	if err != nil {
		t.Fatal(err)
	}
	path, err := Write(t.TempDir(), Options{Network: "10.0.0.0/24", Upstream: "localhost:7400", Quorum: nodes})
	if err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(cfg.NodeHosts(), cfg.Upstream); got != "[localhost:7420 localhost:7422 10.0.0.3:7420] localhost:7400" {
		t.Errorf("the file has %s", got)
	}
}
