package clients

import (
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

func cppDesk(t *testing.T) []string {
	return []string{compile(t, "c++", "examples/cpp/desk.cpp", "-std=c++11")}
}

func pythonDesk(t *testing.T) []string {
	return []string{python(t), filepath.Join(root, "examples/python/desk.py")}
}

// after returns the rest of each line that has the prefix.
func after(prefix, output string) (found []string) {
	for line := range strings.Lines(output) {
		if rest, ok := strings.CutPrefix(line, prefix); ok {
			found = append(found, strings.TrimSpace(rest))
		}
	}
	return found
}

func TestADeskTradesThroughAFailoverWithLoss(t *testing.T) {
	t.Parallel()
	for name, build := range map[string]func(*testing.T) []string{"c++": cppDesk, "python": pythonDesk} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			program := build(t)
			c := newCluster(t, lan.ClusterOptions{})
			c.Start()
			before := c.AwaitHealth(report.OK)
			c.Desk.Lose(0.1)
			c.Upstream.Lose(0.1)
			cmd := command(c, program[0], append(program[1:], "desk-7")...)
			input, err := cmd.StdinPipe()
			must(t, err)
			desk := c.Desk.StartCmd(cmd)

			var sent []string
			order := func(n int) {
				for range n {
					sent = append(sent, fmt.Sprint(len(sent)))
					_, err := io.WriteString(input, "buy "+sent[len(sent)-1]+"\n")
					must(t, err)
				}
			}
			order(100)
			desk.Await("filled buy 99\n", patience)
			primary, _ := c.Roles()
			// The upstream stands still meanwhile, so that orders are sure to be in flight at the kill.
			order(2000)
			desk.Await("filled buy 100\n", patience)
			c.Upstream.Freeze()
			order(2000)
			primary.Kill()
			c.Upstream.Thaw()
			order(2000)
			must(t, input.Close())
			succeed(t, desk)

			for what, got := range map[string][]string{
				"ran":      after("buy ", c.Upstream.Stdout()),
				"accepted": after("accepted buy ", desk.Stdout()),
				"filled":   after("filled buy ", desk.Stdout()),
			} {
				if !slices.Equal(got, sent) {
					t.Errorf("%s: %d orders, and not each of the %d once and in order", what, len(got), len(sent))
				}
			}
			if c.LAN.Dropped() == 0 {
				t.Error("nothing was lost")
			}
			c.LAN.Heal()
			c.Await("a later epoch", func(s report.Cluster) bool { return s.Epoch > before.Epoch })
		})
	}
}

func TestAPythonUpstreamServesTerminalsInEachLanguage(t *testing.T) {
	t.Parallel()
	desks := [][]string{cppDesk(t), pythonDesk(t)}
	c := newCluster(t, lan.ClusterOptions{})
	startWithoutUpstream(c)
	exchange := c.Upstream.StartCmd(command(c, python(t), filepath.Join(root, "examples/python/exchange.py")))
	c.AwaitHealth(report.OK)
	run := func(cmd *exec.Cmd, input string) string {
		cmd.Stdin = strings.NewReader(input)
		p := c.Desk.StartCmd(cmd)
		succeed(t, p)
		return p.Stdout()
	}

	var orders, want []string
	for i := range 5000 {
		orders = append(orders, fmt.Sprint("buy ", i))
		want = append(want, fmt.Sprint(i))
	}
	if got := after("accepted buy ", run(c.Command("publish"), strings.Join(orders, "\n"))); !slices.Equal(got, want) {
		t.Errorf("the Go terminal got %d replies, and not each of the %d once and in order", len(got), len(want))
	}
	for _, desk := range desks {
		got := strings.Split(run(command(c, desk[0], desk[1:]...), "sell 5\r\n\nhello"), "\n")
		slices.Sort(got)
		if want := []string{"", "accepted sell 5", "filled sell 5", "order 2 rejected: an order starts with buy or sell"}; !slices.Equal(got, want) {
			t.Errorf("%v printed %q, want %q", desk, got, want)
		}
	}
	exchange.Signal(syscall.SIGINT)
	succeed(t, exchange)
}
