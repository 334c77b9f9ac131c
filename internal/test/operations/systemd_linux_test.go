package operations

import (
	"os"
	"syscall"
	"testing"

	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/internal/test/notifytest"
)

// startUnit starts a member as systemd would.
func (s *site) startUnit(m *lan.Member, args ...string) *notifytest.Socket {
	socket, cmd := notifytest.Listen(s.T), s.Command(args...)
	cmd.Env = append(os.Environ(), "NOTIFY_SOCKET="+socket.Path, "WATCHDOG_USEC=400000")
	m.Process = m.StartCmd(cmd)
	return socket
}

func TestAQuorumsNodeIsReadyBeforeTheFounding(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3)
	node := s.startUnit(s.A, "node", "--name", "a")
	node.Await("READY=1", "STATUS=starting", "WATCHDOG=1")
	s.A.Signal(syscall.SIGTERM)
	node.Await("STOPPING=1")
	s.ends(s.A.Process, 0)
}

func TestServicesReportToSystemd(t *testing.T) {
	s := prepare(t)
	s.A.RemoveAddress()
	node := s.startUnit(s.A, "node", "--name", "a")
	node.Await("READY=1", "STATUS=waiting for the network: network.interface", "WATCHDOG=1")
	s.A.Reconnect()
	node.Await("STATUS=backup, epoch 0; hears no other member; the upstream does not answer; http://127.0.0.1:7480/", "WATCHDOG=1")

	s.Upstream.Start()
	s.startUnit(s.Arbiters[0], "arbiter", "--name", "x").Await("READY=1", "STATUS=arbiter, epoch 1; hears a", "WATCHDOG=1")
	node.Await("STATUS=primary, epoch 1; hears x; http")

	s.must(os.Chmod(s.cfg.Keys.Data, 0o666))
	s.A.Signal(syscall.SIGHUP)
	node.Await("RELOADING=1\nMONOTONIC_USEC=")
	node.Await("READY=1")
	s.A.Await("keeping the keys in use", patience)
	s.A.Signal(syscall.SIGTERM)
	node.Await("STOPPING=1")
	s.ends(s.A.Process, 0)
}
