package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/cli/setup"
	"github.com/understudy-ha/understudy/internal/keyring"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A Cluster is copies of this program on loopback, with all their files in one
// temporary directory. The examples use it too. The goroutine that starts them
// must stay locked to its thread, whose end kills them.
type Cluster struct {
	// Upstream may be set to a URL before Configure. By default it is a free UDP port.
	Upstream string
	// Deduplicates may be set too, if the server at that URL runs each key once.
	Deduplicates bool
	// Quorum may be set before Configure, for three nodes in place of a pair.
	Quorum bool
	// Service may be set with Quorum, if the program's nodes run one.
	Service bool

	dir       string
	file      string
	Config    *config.Config
	Admin     *admin.Client
	processes map[string]*process
	sweeper   *exec.Cmd
}

type process struct {
	*os.Process
	done chan struct{}
}

// Configure makes the directory and the files. Call Close even if it fails.
func (c *Cluster) Configure() (err error) {
	// Under systemd these would lead to a real cluster's keys, state and unit.
	for _, name := range []string{"CREDENTIALS_DIRECTORY", "STATE_DIRECTORY", "NOTIFY_SOCKET"} {
		if err := os.Unsetenv(name); err != nil {
			return err
		}
	}
	c.processes = map[string]*process{}
	c.dir, err = os.MkdirTemp("", "understudy-demo-")
	if err != nil {
		return err
	}
	c.startSweeper()
	free, err := freePorts(4)
	if err != nil {
		return err
	}
	o := setup.Options{Network: "127.0.0.1/32", Upstream: cmp.Or(c.Upstream, free[0].String()), Deduplicates: c.Deduplicates, Service: c.Service}
	if c.Quorum {
		o.Quorum = []config.Node{{Name: "a", Address: free[1]}, {Name: "b", Address: free[2]}, {Name: "c", Address: free[3]}}
	}
	c.file, err = setup.Write(c.dir, o)
	if err != nil {
		return err
	}
	c.Config, err = config.Load(c.file)
	if err != nil {
		return err
	}
	if _, _, err := c.Config.Interface(); err != nil {
		return errors.New("the loopback interface is not up: run `ip link set lo up`")
	}
	c.Admin, err = admin.Dial(c.Config)
	return err
}

// startSweeper has the directory removed even if this process is killed, which
// closes the pipe. It is a courtesy, so it may fail.
func (c *Cluster) startSweeper() {
	cmd := exec.Command("sh", "-c", `read _; sleep 1; rm -rf "$0"`, c.dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := cmd.StdinPipe(); err == nil && cmd.Start() == nil {
		c.sweeper = cmd
	}
}

// freePorts returns n UDP ports on loopback that are free, as is the port after each.
// They lie below those that the kernel hands out, to the processes' other sockets too.
func freePorts(n int) (free []netip.AddrPort, err error) {
	try := func(port uint16) error {
		socket, err := net.ListenUDP("udp4", &net.UDPAddr{Port: int(port)})
		if err != nil {
			return err
		}
		return socket.Close()
	}
	for port := 20000 + rand.N[uint16](10000); len(free) < n; port += 2 {
		switch err := cmp.Or(try(port), try(port+1)); {
		case err == nil:
			free = append(free, netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port))
		case !errors.Is(err, syscall.EADDRINUSE):
			return nil, err
		}
	}
	return free, nil
}

// Path returns the path of a file in the directory.
func (c *Cluster) Path(name string) string { return filepath.Join(c.dir, name) }

// Issue writes the key of a terminal, and returns the configuration that it dials with.
func (c *Cluster) Issue(name string) (*config.Config, error) {
	ring, err := keyring.Load("keys.data", c.Config.Keys.Data)
	if err != nil {
		return nil, err
	}
	cfg := *c.Config
	cfg.Keys.Terminal = c.Path(name + ".key")
	return &cfg, keyring.SaveTerminal(cfg.Keys.Terminal, ring.Send.Issue(wire.NewTerminal(name, 1)))
}

// StartTerminal is Start for a command that is given a key issued for name.
func (c *Cluster) StartTerminal(name string, args ...string) (int, error) {
	cfg, err := c.Issue(name)
	if err != nil {
		return 0, err
	}
	return c.Start(name, append(args, "--key", cfg.Keys.Terminal)...)
}

// Start runs this program with args, and returns the process id.
func (c *Cluster) Start(name string, args ...string) (int, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	log, err := os.Create(c.Path(name + ".log"))
	if err != nil {
		return 0, err
	}
	defer log.Close()
	cmd := exec.Command(self, append(args, "--config", c.file)...)
	cmd.Env = append(os.Environ(), "UNDERSTUDY_HTTP=off") // The usual ports may be a real cluster's.
	cmd.Stderr, cmd.SysProcAttr = log, childAttributes()
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	p := &process{cmd.Process, make(chan struct{})}
	c.processes[name] = p
	go func() {
		_ = cmd.Wait() // Every one of them ends by being killed.
		close(p.done)
	}()
	return p.Pid, nil
}

// Kill is kill -9 for the named process. It returns once that is gone.
func (c *Cluster) Kill(name string) { c.processes[name].stop() }

func (p *process) stop() {
	_ = p.Kill() // It may have ended already.
	<-p.done
}

// AwaitHealth waits until the cluster is whole.
func (c *Cluster) AwaitHealth(ctx context.Context) (report.Cluster, error) {
	for deadline := time.Now().Add(15 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		status, err := c.Admin.Status(ctx)
		if err == nil && status.Health == report.OK {
			return status, nil
		}
		if err := errors.Join(context.Cause(ctx), c.crashes()); err != nil {
			return status, err
		}
		if time.Now().After(deadline) {
			if err == nil {
				err = errors.New(strings.Join(status.Problems, "; "))
			}
			return status, fmt.Errorf("the cluster did not become healthy: %w", err)
		}
	}
}

// crashes returns the log of each process that has ended.
func (c *Cluster) crashes() (err error) {
	for name, p := range c.processes {
		select {
		case <-p.done:
			log, readErr := os.ReadFile(c.Path(name + ".log"))
			err = errors.Join(err, fmt.Errorf("%s stopped:\n%s", name, log), readErr)
		default:
		}
	}
	return err
}

// Close kills the processes and removes the directory.
func (c *Cluster) Close() error {
	for _, p := range c.processes {
		p.stop()
	}
	if c.Admin != nil {
		c.Admin.Close()
	}
	if c.sweeper != nil {
		_, _ = c.sweeper.Process.Kill(), c.sweeper.Wait() // Wait reports the kill.
	}
	return os.RemoveAll(c.dir)
}
