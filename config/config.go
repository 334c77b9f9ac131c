// Package config reads the one TOML file that describes a cluster.
//
// The file is the same on every host. Load checks all that does not depend on
// the host; the interface and the key files are checked by whoever needs them.
package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/understudy-ha/understudy/internal/textfile"
)

const defaultPath = "/etc/understudy/understudy.toml"

// Config describes a cluster. [Load] fills in every default. In one that is built
// by hand, a zero field stands for its default; see [Config.Complete].
type Config struct {
	Cluster   uint32 // It tells this cluster's datagrams from another's.
	Network   Network
	Upstream  Upstream
	Connector Connector // It is zero unless Upstream has a URL.
	FIX       FIX       // It is zero unless that URL is a FIX venue's.
	Failover  Failover
	Quorum    Quorum
	Limits    Limits
	Nodes     []Node // A pair has two.
	Arbiters  []Arbiter
	Keys      Keys
	Hooks     Hooks

	dir string // The file is here, and relative paths start here.
}

// Network is the LAN and the four multicast groups on it.
type Network struct {
	Interface    string // It is a name, or a subnet in CIDR form.
	MTU          int    // The interface's own applies where it is smaller.
	SocketBuffer int    // Each socket asks the kernel for so many bytes.
	NoBusyPoll   bool   // A process sleeps at once after sending, instead of polling briefly for the answer.

	RequestGroup  netip.AddrPort
	ConfirmGroup  netip.AddrPort
	ResponseGroup netip.AddrPort
	ControlGroup  netip.AddrPort
}

// Upstream is the server that requests are forwarded to.
type Upstream struct {
	Address       netip.AddrPort
	URL           *url.URL      // It replaces Address if the nodes call the server through a connector.
	Service       bool          // It replaces both if a quorum's nodes run the requests themselves.
	StreamTimeout time.Duration // A silent terminal's stream is kept this long.

	written Host
}

// Failover sets how quickly a silent node is given up.
type Failover struct {
	Beat          time.Duration
	PrimaryMisses int // The roles swap after so many missed beats.
	BackupMisses  int // The backup is marked down after so many.
	GrantValidity time.Duration
}

// Limits bound the memory of each process.
type Limits struct {
	Streams    int
	QueueBytes int
	// IdempotencyBytes bounds the table of idempotency keys, and the replies kept in it.
	IdempotencyBytes int
}

// Node is one half of a pair, or one member of a quorum.
type Node struct {
	Name      string
	Address   netip.AddrPort // A quorum's node listens here, and on the next port.
	WatchPort uint16         // Other nodes see this process die on this TCP port; 0 is any.
	State     string         // It is empty unless the file names a directory; see [Config.StateDir].

	written Host
}

// Arbiter decides which node is primary. The nodes follow the heaviest they hear.
type Arbiter struct {
	Name   string
	Weight int
	State  string // It is empty unless the file names a directory; see [Config.StateDir].
}

// Keys holds the absolute paths of the key files.
type Keys struct {
	Data    string // Nodes and the upstream hold this key.
	Control string // Nodes, arbiters and operators hold this one.
	// Terminal is the key that was issued to a terminal. One that has no such file
	// uses the data key.
	Terminal string
}

// Load reads and checks a file. An empty path means $UNDERSTUDY_CONFIG, then
// /etc/understudy/understudy.toml. The error names each wrong key and its cure.
//
// A host's name that does not resolve within a second is no error, and leaves its
// Address invalid. Whoever needs that host looks the name up again; see [Host].
func Load(path string) (*Config, error) {
	path, err := filepath.Abs(cmp.Or(path, os.Getenv("UNDERSTUDY_CONFIG"), defaultPath))
	if err != nil {
		return nil, fmt.Errorf("find the configuration: %w", err)
	}
	text, err := textfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: name the file with $UNDERSTUDY_CONFIG or an option such as --config, or write one with `understudy init`", err)
	}
	if err != nil {
		return nil, err
	}
	c, err := parse(text, filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	c.Keys = Keys{Data: textfile.Credential(c.Keys.Data), Control: textfile.Credential(c.Keys.Control), Terminal: textfile.Credential(c.Keys.Terminal)}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	return c.Resolve(ctx), nil
}

// StateDir returns where a member keeps its state: the directory that the file
// names, else its own under systemd's $STATE_DIRECTORY, else state/NAME beside
// the file. The directory may not exist yet.
func (c *Config) StateDir(member string) string {
	for _, n := range c.Nodes {
		if n.Name == member && n.State != "" {
			return n.State
		}
	}
	for _, a := range c.Arbiters {
		if a.Name == member && a.State != "" {
			return a.State
		}
	}
	systemd, _, _ := strings.Cut(os.Getenv("STATE_DIRECTORY"), ":")
	return filepath.Join(cmp.Or(systemd, filepath.Join(c.dir, "state")), member)
}

// OtherStateDirs returns where a member would keep its state if it were started in
// another way: by hand, or by the packaged systemd unit. The list may hold StateDir too.
func (c *Config) OtherStateDirs(member string) []string {
	dirs := []string{filepath.Join(c.dir, "state", member)}
	if c.dir == filepath.Dir(defaultPath) {
		dirs = append(dirs, filepath.Join("/var/lib/understudy", member))
	}
	return dirs
}
