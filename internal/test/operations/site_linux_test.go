package operations

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

const (
	patience = time.Minute
	// markup is a terminal's name, and must stay text everywhere.
	markup = `<script>x="$(id)"</script>`
)

func TestMain(m *testing.M) { lan.MainWithBinary(m) }

// A site is a cluster with a host for each member.
type site struct {
	*testing.T
	*lan.Cluster
	cfg *config.Config
	dir string
}

// prepare takes settings as a key, its value, the next key and so on.
func prepare(t *testing.T, settings ...string) *site {
	t.Helper()
	t.Parallel()
	return newSite(t, 0, settings...)
}

// newSite makes a quorum of so many nodes, or with none a pair.
func newSite(t *testing.T, quorum int, settings ...string) *site {
	t.Helper()
	return newSiteWith(t, lan.ClusterOptions{Quorum: quorum}, settings...)
}

func newSiteWith(t *testing.T, o lan.ClusterOptions, settings ...string) *site {
	t.Helper()
	// Tests share their cores, which must not cause a swap.
	all := map[string]string{"failover.beat": `"20ms"`, "failover.primary_misses": "25", "failover.backup_misses": "50"}
	for i := 0; i < len(settings); i += 2 {
		all[settings[i]] = settings[i+1]
	}
	o.Settings = all
	s := &site{T: t, Cluster: lan.NewCluster(lan.New(t), o)}
	var err error
	s.cfg, err = config.Load(s.Config)
	s.must(err)
	s.dir = filepath.Dir(s.Config)
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) read(path string) string {
	s.Helper()
	text, err := os.ReadFile(path)
	s.must(err)
	return string(text)
}

// copyOf returns the file's path in a new directory, with the named keys beside it.
func (s *site) copyOf(keys ...string) string {
	dir := s.TempDir()
	s.copyTo(dir, append(keys, "understudy.toml")...)
	return filepath.Join(dir, "understudy.toml")
}

func (s *site) copyTo(dir string, names ...string) {
	s.Helper()
	for _, name := range names {
		s.must(os.WriteFile(filepath.Join(dir, "new"), []byte(s.read(filepath.Join(s.dir, name))), 0o600))
		s.must(os.Rename(filepath.Join(dir, "new"), filepath.Join(dir, name)))
	}
}

func (s *site) onDesk(file string, args ...string) *lan.Process {
	return s.Desk.Start(lan.Binary(s.T), append(args, "--config", file)...)
}

// ends checks a process's exit code and that it prints each text, and returns all it printed.
func (s *site) ends(p *lan.Process, code int, texts ...string) string {
	s.Helper()
	got := p.Wait(patience)
	output := p.Stdout() + p.Stderr()
	if got != code {
		s.Fatalf("exit %d, want %d:\n%s", got, code, output)
	}
	s.contains(output, texts...)
	return output
}

func (s *site) contains(output string, texts ...string) {
	s.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			s.Fatalf("%q is not in:\n%.6000s", text, output)
		}
	}
}

func (s *site) publish(name, lines string) *lan.Process {
	cmd := s.Command("publish", "--name", name)
	cmd.Stdin = strings.NewReader(lines)
	return s.Desk.StartCmd(cmd)
}

func (s *site) restart(m *lan.Member) {
	s.Helper()
	m.Signal(syscall.SIGTERM)
	s.ends(m.Process, 0)
	m.Start()
	s.AwaitHealth(report.OK)
}

func (s *site) ip(h *lan.Host, args ...string) {
	s.Helper()
	s.ends(h.StartCmd(exec.Command("ip", args...)), 0)
}

// transport makes HTTP requests from a host.
func transport(h *lan.Host) *http.Transport {
	return &http.Transport{DisableKeepAlives: true, DialContext: func(_ context.Context, network, address string) (conn net.Conn, err error) {
		h.Do(func() { conn, err = net.DialTimeout(network, address, patience) })
		return conn, err
	}}
}

// ask returns a status of zero if nothing listens. An empty name is the URL's own.
func (s *site) ask(h *lan.Host, method, url, name string) (status int, body string) {
	s.Helper()
	request, err := http.NewRequest(method, url, nil)
	s.must(err)
	request.Host = name
	response, err := transport(h).RoundTrip(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	s.must(err)
	return response.StatusCode, string(text)
}

// url is where a member serves if no flag says otherwise.
func url(m *lan.Member) string {
	return "http://127.0.0.1:" + map[string]string{"a": "7480", "b": "7481", "x": "7482"}[m.Name]
}

func (s *site) get(m *lan.Member, path string, want int) string {
	s.Helper()
	status, body := s.ask(m.Host, http.MethodGet, url(m)+path, "")
	if status != want {
		s.Fatalf("%s at %s: %d, want %d: %s", path, m.Name, status, want, body)
	}
	return body
}
