package clients

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/test/lan"
)

const patience = 2 * time.Minute

// These are the checkout, and a directory outside it for what is built.
var root, work string

func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == exchangeArg {
		fmt.Fprintln(os.Stderr, runExchange(os.Args[2], os.Args[3]))
		os.Exit(1)
	}
	os.Exit(lan.WithBinary(func() int {
		var err error
		root, err = filepath.Abs("../../..")
		if err == nil {
			work, err = os.MkdirTemp("", "clients")
		}
		if err != nil {
			panic(err)
		}
		defer os.RemoveAll(work)
		return m.Run()
	}))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shell runs a script in the work directory, with the checkout as $root.
func shell(script string, args ...string) (string, error) {
	cmd := exec.Command("bash", append([]string{"-euc", script, "bash"}, args...)...)
	cmd.Dir, cmd.Env = work, append(os.Environ(), "root="+root)
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out)), err
}

var buildPackages = sync.OnceValues(func() (string, error) {
	return shell(`"$root/scripts/package/clients.sh" 1.2.3+4.gabcdef0 "$1" dist`, runtime.GOARCH)
})

func lack(t *testing.T, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("CI may not skip this test: %s", what)
	}
	t.Skip(what)
}

func requirePackage(t *testing.T, pattern string) {
	t.Helper()
	said, err := buildPackages()
	must(t, err)
	if found, _ := filepath.Glob(filepath.Join(work, "dist", pattern)); len(found) != 1 {
		lack(t, said)
	}
}

var unpackDeb = sync.OnceValues(func() (string, error) {
	return shell(`dpkg-deb --extract dist/*.deb deb && echo "$PWD"/deb/usr/lib/*`)
})

// compile builds a program with pkg-config, from the contents of the development .deb.
func compile(t *testing.T, compiler, source string, flags ...string) string {
	t.Helper()
	lan.Require(t, "bash", compiler, "pkg-config")
	requirePackage(t, "libunderstudy-dev_*.deb")
	libdir, err := unpackDeb()
	must(t, err)
	program := filepath.Join(t.TempDir(), "program")
	_, err = os.Stat(filepath.Join(root, source)) // This tells go test's cache of it.
	must(t, err)
	_, err = shell(`export PKG_CONFIG_PATH=$1/pkgconfig PKG_CONFIG_SYSROOT_DIR=$PWD/deb
		"${@:2}" -Wall -Wextra -Wpedantic -Werror -Wl,-rpath,"$1" $(pkg-config --cflags --libs understudy)`,
		append([]string{libdir, compiler, "-o", program, filepath.Join(root, source)}, flags...)...)
	must(t, err)
	return program
}

var installWheel = sync.OnceValues(func() (string, error) {
	return shell(`python3 -m venv venv && venv/bin/pip install --quiet --no-index --disable-pip-version-check dist/*.whl`)
})

// python returns the interpreter of a fresh virtual environment that has the wheel.
func python(t *testing.T) string {
	t.Helper()
	lan.Require(t, "bash", "python3")
	if _, err := shell(`python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 10))'`); err != nil {
		lack(t, "python3 is older than 3.10, or cannot make a virtual environment")
	}
	requirePackage(t, "understudy-*.whl")
	_, err := installWheel()
	must(t, err)
	return filepath.Join(work, "venv/bin/python")
}

// newCluster returns a cluster that has not started, whose upstream is runExchange.
func newCluster(t *testing.T, o lan.ClusterOptions) *lan.Cluster {
	t.Helper()
	if o.Quorum == 0 {
		// Tests share their cores, which must not cause a swap.
		o.Settings = map[string]string{"failover.beat": `"20ms"`, "failover.primary_misses": "25", "failover.backup_misses": "50"}
	}
	if o.FIX {
		o.Settings["fix.order_deadline"] = `"1m"`
	}
	c := lan.NewCluster(lan.New(t), o)
	self, err := os.Executable()
	must(t, err)
	c.Upstream.Command = []string{self, exchangeArg, c.Config, t.TempDir()}
	return c
}

// startWithoutUpstream starts the nodes and the arbiter.
func startWithoutUpstream(c *lan.Cluster) {
	for _, m := range c.Members()[1:] {
		m.Start()
	}
	c.Roles()
}

// command runs outside the checkout, and finds the cluster as a user's program does.
func command(c *lan.Cluster, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = work
	cmd.Env = append(os.Environ(), "UNDERSTUDY_CONFIG="+c.Config, "PYTHONDONTWRITEBYTECODE=1", "PYTHONPATH=", "LD_LIBRARY_PATH=")
	return cmd
}

func succeed(t *testing.T, p *lan.Process) {
	t.Helper()
	if code := p.Wait(patience); code != 0 {
		t.Fatalf("exit %d\n%s", code, p.Stderr())
	}
}
