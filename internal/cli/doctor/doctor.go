// Package doctor checks one host, and its paths to the rest of the cluster.
package doctor

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/dustin/go-humanize/english"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/wiretap"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
)

// Level is how much a finding matters.
type Level string

// Levels.
const (
	OK      Level = "ok"
	Skipped Level = "skipped"
	Warning Level = "warning" // It works, but may not under load or for long.
	Fault   Level = "fault"
)

// A Finding is the result of one check.
type Finding struct {
	Level Level  `json:"level"`
	Check string `json:"check"`
	Text  string `json:"text"`
	Cure  string `json:"cure,omitempty"`
}

// Options configure Run.
type Options struct {
	File string // It is passed to config.Load.
	// UseKey may put another file in place of keys.terminal. Only that key is then checked.
	UseKey      func(*config.Config) (given bool, err error)
	QuerierWait time.Duration
	Found       func(Finding)
}

type doctor struct {
	Options
	cfg  *config.Config
	keys seal.Keys
	tap  *wiretap.Tap
	mode mode
}

// A mode is the checks that differ between a pair and a quorum.
type mode interface {
	// learnMembers makes the later checks go by the members that the cluster really has.
	learnMembers(context.Context)
	// checkFlags reports whether the interface can carry the cluster's datagrams, and says why not.
	checkFlags(*net.Interface) bool
	// nodePaths returns where a node hears this host and where it answers, of the groups that our keys open.
	nodePaths(groups []wire.Audience) (hears, sends []wire.Audience)
	// reportSilence is for when no peer has been heard at all.
	reportSilence(peers []*peer, explained map[bool]bool)
	// reportBlocked says which paths to and from a peer do not pass.
	reportBlocked(p *peer, testable func(wire.Audience) bool)
	// checkSwitch checks what the cluster needs of the LAN's switch.
	checkSwitch(context.Context)
}

// Run makes each check that the earlier ones leave possible.
func Run(ctx context.Context, o Options) {
	d := doctor{Options: o}
	if !d.checkFile() {
		return
	}
	d.mode = pairChecks{&d}
	if d.cfg.IsQuorum() {
		d.mode = quorumChecks{&d}
	}
	d.checkNames(ctx)
	hasKey := d.checkKeys()
	d.checkHook()
	d.mode.learnMembers(ctx)
	var err error
	d.tap, err = wiretap.Open(d.cfg, d.keys, wiretap.Groups(d.keys))
	if err != nil {
		d.fail("interface", err)
		return
	}
	defer d.tap.Close()
	d.checkInterface()
	d.checkBuffers()
	passes := hasKey && d.checkPaths(ctx)
	d.checkNodePaths(ctx)
	d.checkReversePath(passes)
	d.mode.checkSwitch(ctx)
}

func (d *doctor) say(level Level, check, text, cure string) {
	d.Found(Finding{level, check, text, cure})
}

// fail reports errors whose texts end in their cures, as those of the file and the keys do.
func (d *doctor) fail(check string, err error) {
	for line := range strings.Lines(err.Error()) {
		d.say(Fault, check, strings.TrimSpace(line), "")
	}
}

func (d *doctor) checkFile() bool {
	var err error
	d.cfg, err = config.Load(d.File)
	if err != nil {
		d.fail("file", err)
		return false
	}
	d.say(OK, "file", fmt.Sprintf("cluster %d, with %s", d.cfg.Cluster, english.Plural(len(d.cfg.Nodes), "node", "")), "")
	return true
}

func (d *doctor) checkHook() {
	hook := d.cfg.Hooks.RoleChange
	if len(hook) == 0 || len(wiretap.Groups(d.keys)) < wire.Audiences-1 { // Only a node's host needs both keys.
		return
	}
	if path, err := exec.LookPath(hook[0]); err != nil {
		d.say(Warning, "hook", err.Error(), "if a node runs here, install the program of hooks.role_change and make it executable")
	} else {
		d.say(OK, "hook", path, "")
	}
}

func (d *doctor) checkInterface() {
	iface, want := d.tap.Interface, d.cfg.Network.MTU
	switch {
	case iface.Flags&net.FlagRunning == 0:
		d.say(Fault, "interface", iface.Name+" has no carrier", "check its cable and the switch's port")
	case d.mode.checkFlags(iface):
		d.say(OK, "interface", fmt.Sprintf("%s, %s", iface.Name, d.tap.Addr), "")
	}
	switch least := wire.MinDatagram + wire.IPOverhead; {
	case iface.MTU < least:
		d.say(Fault, "mtu", fmt.Sprintf("%s carries only %d bytes", iface.Name, iface.MTU), fmt.Sprintf("raise its MTU to %d", want))
	case iface.MTU < want:
		d.say(Warning, "mtu", fmt.Sprintf("%s carries %d bytes, but other hosts may send %d", iface.Name, iface.MTU, want),
			fmt.Sprintf("set network.mtu = %d on every host, or run `ip link set %s mtu %d`", iface.MTU, iface.Name, want))
	default:
		d.say(OK, "mtu", fmt.Sprintf("%s carries network.mtu, %d bytes", iface.Name, want), "")
	}
}

// upstreamInterface returns the interface whose subnet holds the upstream, if one does.
func (d *doctor) upstreamInterface() (name string, subnet netip.Prefix) {
	all, _ := net.Interfaces() // It only makes a cure more exact.
	for _, iface := range all {
		addrs, _ := iface.Addrs()
		for _, a := range addrs {
			if p, err := netip.ParsePrefix(a.String()); err == nil && p.Contains(d.cfg.Upstream.Address.Addr()) {
				return iface.Name, p.Masked()
			}
		}
	}
	return "", netip.Prefix{}
}

func (d *doctor) checkBuffers() {
	want, got := d.cfg.Network.SocketBuffer, d.tap.Buffer()
	if ceiling, ok := sysctl("net/core/wmem_max"); ok {
		got = min(got, ceiling)
	}
	if got >= want {
		d.say(OK, "buffers", "the kernel grants "+humanize.IBytes(uint64(want)), "")
		return
	}
	d.say(Warning, "buffers", fmt.Sprintf("the kernel grants %s of %s, so bursts will be dropped and sent again", humanize.IBytes(uint64(got)), humanize.IBytes(uint64(want))),
		fmt.Sprintf("run `sysctl -w net.core.rmem_max=%d net.core.wmem_max=%[1]d`, keep that in /etc/sysctl.d, and restart the services", want))
}

func (d *doctor) checkReversePath(passes bool) {
	const strict = 1
	name := d.tap.Interface.Name
	all, _ := sysctl("net/ipv4/conf/all/rp_filter")
	own, ok := sysctl("net/ipv4/conf/" + name + "/rp_filter")
	switch {
	case !ok:
		d.say(Skipped, "rp_filter", "this system does not show it", "")
	case max(all, own) != strict:
		d.say(OK, "rp_filter", "not strict on "+name, "")
	case passes:
		d.say(OK, "rp_filter", "strict on "+name+", and every member is heard", "")
	default:
		d.say(Warning, "rp_filter", "strict on "+name+", which drops datagrams from any host that this one would answer through another interface",
			"correct the routes, or run `sysctl -w net/ipv4/conf/"+name+"/rp_filter=2`")
	}
}

func sysctl(name string) (int, bool) {
	text, err := os.ReadFile("/proc/sys/" + name)
	n, notNumber := strconv.Atoi(strings.TrimSpace(string(text)))
	return n, err == nil && notNumber == nil
}
