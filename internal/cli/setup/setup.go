// Package setup writes the configuration and the keys of a new cluster.
package setup

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/durable"
	"github.com/understudy-ha/understudy/internal/keyring"
)

//go:embed understudy.toml.tmpl
var fileTemplate string

var arbiters = []config.Arbiter{{Name: "x", Weight: 100}, {Name: "y", Weight: 50}, {Name: "z", Weight: 25}}

// Options are what differs from one cluster to the next.
type Options struct {
	Network  string // It is a subnet, or an interface's name.
	Upstream string // It is HOST:PORT, or a URL.
	Arbiters int    // There are 1 to 3, named x, y and z; 0 means 1.
	// Deduplicates declares that the HTTP server runs each key once.
	Deduplicates bool
	// Service, in place of Upstream, has the nodes of a quorum run the requests.
	Service bool
	// Quorum, if set, are the nodes of a quorum, which has no arbiters.
	Quorum []config.Node
}

// nodePort is where a quorum's node listens unless it is told otherwise.
const nodePort = 7420

// ParseNodes reads NAME=HOST[:PORT]. Nodes that share a host get ports of their own.
func ParseNodes(specs []string) (nodes []config.Node, err error) {
	sharing := map[string]int{}
	for _, spec := range specs {
		name, address, ok := strings.Cut(spec, "=")
		if !ok {
			return nil, fmt.Errorf("%q has no address: write NAME=HOST or NAME=HOST:PORT", spec)
		}
		if host := address; !strings.Contains(host, ":") {
			address = fmt.Sprintf("%s:%d", host, nodePort+2*sharing[host])
			sharing[host]++
		}
		n, err := config.ParseNode(name, address)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

// URL reports whether the upstream is given as a URL, and so reached through a connector.
func (o Options) URL() bool { return strings.Contains(o.Upstream, "://") }

// HTTP reports whether the upstream is an HTTP server.
func (o Options) HTTP() bool { return o.upstream().IsHTTP() }

// FIX reports whether the upstream is a FIX venue.
func (o Options) FIX() bool { return o.upstream().IsFIX() }

func (o Options) upstream() config.Upstream {
	u, _ := url.Parse(o.Upstream) // Loading the file reports what is wrong with it.
	if !o.URL() {
		u = nil
	}
	return config.Upstream{URL: u}
}

// Write creates dir/understudy.toml and its two keys, and returns the file's
// path once all three are on disk. It never overwrites, and if it fails it leaves
// no file behind.
func Write(dir string, o Options) (_ string, err error) {
	if o.Arbiters < 0 || o.Arbiters > len(arbiters) {
		return "", fmt.Errorf("cannot name %d arbiters: ask for 1 to %d, and add any more to the file", o.Arbiters, len(arbiters))
	}
	if err := durable.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	var written []string
	defer func() {
		if err == nil {
			return
		}
		if errors.Is(err, fs.ErrExist) {
			err = fmt.Errorf("%s already holds a configuration or a key, and nothing is ever overwritten: choose another directory", dir)
		}
		for _, path := range written {
			err = errors.Join(err, os.Remove(path))
		}
	}()

	path := filepath.Join(dir, "understudy.toml")
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return "", err
	}
	written = append(written, path)
	err = template.Must(template.New("").Parse(fileTemplate)).Execute(f, struct {
		Options
		Cluster uint32
		Groups  [4]netip.AddrPort
		Members []config.Arbiter
	}{o, 1 + rand.Uint32N(math.MaxUint32), randomGroups(), arbiters[:cmp.Or(o.Arbiters, 1)]})
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return "", err
	}
	if _, err := config.Load(path); err != nil {
		return "", err
	}
	// Creating a key syncs the directory, and with it the name of the configuration.
	for _, name := range []string{"data.key", "control.key"} {
		key := filepath.Join(dir, name)
		if err := keyring.Create(key); err != nil {
			return "", err
		}
		written = append(written, key)
	}
	return path, nil
}

// randomGroups picks four neighbouring groups in 239.192.0.0/14, the scope for
// an organisation's own use, on ports below those the kernel hands out.
func randomGroups() (groups [4]netip.AddrPort) {
	addr := netip.AddrFrom4([4]byte{239, 192 + rand.N[byte](4), byte(rand.N(256)), 1 + 4*rand.N[byte](63)})
	port := 20000 + 4*rand.N[uint16](3000)
	for i := range groups {
		groups[i] = netip.AddrPortFrom(addr, port)
		addr, port = addr.Next(), port+1
	}
	return groups
}
