package clients

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/understudy-ha/understudy/internal/fixvenue"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/terminal"
)

func TestC(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"terminal", "upstream"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// Set $CFLAGS to -fsanitize=address to check the memory too.
			flags := append([]string{"-std=c11", "-pthread"}, strings.Fields(os.Getenv("CFLAGS"))...)
			program := compile(t, "cc", "clients/c/tests/"+name+".c", flags...)
			c := newCluster(t, lan.ClusterOptions{})
			if name == "upstream" {
				startWithoutUpstream(c)
			} else {
				c.Start()
			}
			succeed(t, c.Upstream.StartCmd(command(c, program)))
		})
	}
}

// Each Python module is run against the kind of cluster that it needs.
func TestPython(t *testing.T) {
	t.Parallel()
	pair := func(t *testing.T) *lan.Cluster {
		c := newCluster(t, lan.ClusterOptions{})
		c.Start()
		return c
	}
	clusters := map[string]func(*testing.T) *lan.Cluster{
		"test_terminal.py": pair,
		"test_asyncio.py":  pair,
		"test_process.py":  pair,
		"test_upstream.py": func(t *testing.T) *lan.Cluster {
			c := newCluster(t, lan.ClusterOptions{})
			startWithoutUpstream(c)
			return c
		},
		"test_quorum.py": func(t *testing.T) *lan.Cluster {
			c := newCluster(t, lan.ClusterOptions{Quorum: 3})
			c.Start()
			return c
		},
		"test_feed.py": startFIX,
	}
	modules, err := filepath.Glob(filepath.Join(root, "clients/python/tests/test_*.py"))
	must(t, err)
	if len(modules) != len(clusters) {
		t.Fatalf("%d clusters for the modules %v", len(clusters), modules)
	}
	for _, module := range modules {
		t.Run(filepath.Base(module), func(t *testing.T) {
			t.Parallel()
			interpreter := python(t)
			c := clusters[filepath.Base(module)](t)
			p := c.Upstream.StartCmd(command(c, interpreter, "-X", "dev", "-W", "error", "-m", "unittest", "discover",
				"-s", filepath.Dir(module), "-p", filepath.Base(module)))
			succeed(t, p)
			if strings.Contains(p.Stderr(), "Ran 0 tests") || strings.Contains(p.Stderr(), "Traceback") {
				t.Error(p.Stderr())
			}
		})
	}
}

func startFIX(t *testing.T) *lan.Cluster {
	c := newCluster(t, lan.ClusterOptions{FIX: true})
	var listener net.Listener
	var err error
	c.Upstream.Do(func() { listener, err = net.Listen("tcp4", c.UpstreamAddress().String()) })
	must(t, err)
	t.Cleanup(fixvenue.Serve(listener, fixvenue.New("VENUE", "GATEWAY")).Close)
	c.Start()
	return c
}

// The library passes a cause on as its number, so each language must list them in Go's order.
func TestEachLanguageHasEveryCause(t *testing.T) {
	for file, prefix := range map[string]string{"clients/c/understudy.h": "UNDERSTUDY_CAUSE_", "clients/python/understudy/_errors.py": ""} {
		text, err := os.ReadFile(filepath.Join(root, file))
		must(t, err)
		_, list, _ := strings.Cut(string(text), prefix+"UNSTATED")
		names := strings.FieldsFunc(list, func(r rune) bool { return r != '_' && (r < 'A' || r > 'Z') })
		for cause := terminal.CauseHandler; cause.String() != terminal.CauseUnstated.String(); cause++ {
			if want := prefix + strings.ToUpper(strings.ReplaceAll(cause.String(), "-", "_")); names[cause-1] != want {
				t.Fatalf("%s has %s in the place of %s", file, names[cause-1], want)
			}
		}
	}
}
