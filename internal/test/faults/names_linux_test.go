package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

// withOwnHosts returns a binary whose processes resolve names by the returned file alone.
func withOwnHosts(t *testing.T) (binary, hosts string) {
	lan.Require(t, "unshare", "mount")
	dir := t.TempDir()
	binary, hosts = filepath.Join(dir, "understudy"), filepath.Join(dir, "hosts")
	resolver := filepath.Join(dir, "resolv.conf")
	script := fmt.Sprintf("#!/bin/sh\nexec unshare --mount sh -c 'mount --bind %s /etc/hosts && mount --bind %s /etc/resolv.conf && exec \"$@\"' sh %s \"$@\"\n",
		hosts, resolver, lan.Binary(t))
	for path, text := range map[string]string{binary: script, hosts: "", resolver: "nameserver 127.0.0.1\n"} {
		if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return binary, hosts
}

// publishNames gives just these members a record.
func (r *rig) publishNames(hosts string, members ...*lan.Member) {
	var text strings.Builder
	for _, m := range members {
		fmt.Fprintf(&text, "%s %s.test\n", m.Addr, m.Name)
	}
	r.must(os.WriteFile(hosts, []byte(text.String()), 0o600))
}

func TestDeadNameStopsNobodyElse(t *testing.T) {
	o := threeNodes(config.AckDisk)
	binary, hosts := withOwnHosts(t)
	o.Binary = binary
	r := prepare(t, o)
	a, b, c := r.Nodes[0], r.Nodes[1], r.Nodes[2]
	for _, n := range r.Nodes {
		r.rewrite(n.Addr.String()+":", n.Name+".test:")
	}

	// The quorum is founded although c gets its record only after the others have started.
	r.publishNames(hosts, a, b)
	r.startUpstream()
	a.Start()
	b.Start()
	a.Await("a silent peer's name does not resolve", patience)
	r.refused("c.test does not resolve", "node", "--name", "c")
	r.publishNames(hosts, a, b, c)
	c.Start()
	r.AwaitHealth(report.OK)

	c.Kill()
	r.publishNames(hosts, a, b)
	b.Kill()
	b.Start()
	r.load(loadOptions{batch: 1}).flows()
	r.complains("node c does not answer")
	r.refused("give c.test a record", "doctor")
	r.audit()
}

func TestSilentUpstreamIsLookedUpAgain(t *testing.T) {
	binary, hosts := withOwnHosts(t)
	r := prepare(t, lan.ClusterOptions{Binary: binary})
	r.rewrite(r.Upstream.Addr.String()+":", "upstream.test:")
	r.publishNames(hosts, r.Upstream)
	r.startMembers()
	r.AwaitHealth(report.OK)

	r.Upstream.Kill()
	r.AwaitHealth(report.Down)
	r.Upstream.Host = r.LAN.Host("spare")
	r.must(os.WriteFile(hosts, fmt.Appendf(nil, "%s upstream.test\n", r.Upstream.Addr), 0o600))
	r.startUpstream()
	r.AwaitHealth(report.OK)
	r.load(loadOptions{batch: 1}).flows()
	r.audit()
}
