package config

import (
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"
)

// byHand has only what sample has.
func byHand() *Config {
	addr := netip.MustParseAddrPort
	return &Config{
		Cluster: 7,
		Network: Network{Interface: "10.0.0.0/24", RequestGroup: addr("239.192.0.1:7401"), ConfirmGroup: addr("239.192.0.2:7402"),
			ResponseGroup: addr("239.192.0.3:7403"), ControlGroup: addr("239.192.0.4:7404")},
		Upstream: Upstream{Address: addr("10.0.0.9:7400")},
		Nodes:    []Node{{Name: "a"}, {Name: "b", State: "elsewhere"}},
		Arbiters: []Arbiter{{Name: "x"}},
		Hooks:    Hooks{RoleChange: []string{"./on-role", ""}},
	}
}

func TestAConfigBuiltByHandGetsTheFilesDefaults(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	want, err := load(t, dir, sample+"[hooks]\nrole_change = [\"./on-role\", \"\"]")
	if err != nil {
		t.Fatal(err)
	}
	c := byHand()
	if got, err := c.Complete(); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
	if !reflect.DeepEqual(c, byHand()) {
		t.Errorf("the caller's value became %+v", c)
	}
}

func TestAConfigBuiltByHandGetsTheFilesChecks(t *testing.T) {
	for want, change := range map[string]func(*Config){
		"cluster: missing":          func(c *Config) { *c = Config{} },
		"failover.beat":             func(c *Config) { c.Failover.Beat = -time.Second },
		"failover.grant_validity":   func(c *Config) { c.Failover = Failover{Beat: time.Second, GrantValidity: time.Millisecond} },
		"network.mtu":               func(c *Config) { c.Network.MTU = 20 },
		"network.confirm_group":     func(c *Config) { c.Network.ConfirmGroup = netip.AddrPort{} },
		"limits.queue_bytes":        func(c *Config) { c.Limits.QueueBytes = -1 },
		"exactly two":               func(c *Config) { c.Nodes = c.Nodes[:1] },
		"node.name":                 func(c *Config) { c.Nodes[0] = Node{} },
		"a pair has no such":        func(c *Config) { c.Quorum.Ack = AckDisk },
		"upstream.address is set":   func(c *Config) { c.Upstream.URL = &url.URL{Scheme: "http", Host: "h"} },
		"upstream.address: missing": func(c *Config) { c.Upstream = Upstream{} },
	} {
		c := byHand()
		change(c)
		if _, err := c.Complete(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := (*Config)(nil).Complete(); err == nil {
		t.Error("nil passes")
	}
}

// Complete would lose a field that has another name in the file's form.
func TestEveryFieldHasItsNameInTheFile(t *testing.T) {
	var compare func(config, form reflect.Type)
	compare = func(config, form reflect.Type) {
		if form.Kind() == reflect.Slice {
			config, form = config.Elem(), form.Elem()
		}
		if form.Kind() == reflect.String {
			return
		}
		if form.Kind() != reflect.Struct {
			t.Fatalf("the file's form has a %v where it needs a value", form)
		}
		for field := range config.Fields() {
			if twin, ok := form.FieldByName(field.Name); ok {
				compare(field.Type, twin.Type)
			} else if field.IsExported() && field.Name != "NoBusyPoll" {
				t.Errorf("%v.%s is not in the file's form", config, field.Name)
			}
		}
	}
	compare(reflect.TypeFor[Config](), reflect.TypeFor[file]())
}
