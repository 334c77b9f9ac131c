package venues

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

var strict = flag.Bool("strict", false, "run the long forms")

const (
	patience       = time.Minute
	metricsAddress = "127.0.0.1:9100"
)

var acceptors = map[Engine]func() (string, error){}

func TestMain(m *testing.M) {
	os.Exit(lan.WithBinary(func() int {
		dir, err := os.MkdirTemp("", "venues")
		if err != nil {
			panic(err)
		}
		defer os.RemoveAll(dir)
		for _, e := range []Engine{Go, CPP} {
			acceptors[e] = sync.OnceValues(func() (string, error) { return e.Build(dir) })
		}
		return m.Run()
	}))
}

// A rig is a pair, a stock acceptor, and a desk that sends orders and follows its feed.
type rig struct {
	*testing.T
	*lan.Cluster
	venueDir string

	publisher *lan.Process
	orders    chan string // They wait here while the publisher's window is full.
	sent      []string

	reader *lan.Process
	feed   []string // These are the whole lines of the readers that have ended.
}

func eachEngine(t *testing.T, test func(*testing.T, Engine)) {
	t.Parallel()
	for _, e := range []Engine{Go, CPP} {
		t.Run(string(e), func(t *testing.T) {
			t.Parallel()
			test(t, e)
		})
	}
}

func start(t *testing.T, e Engine, version string, args ...string) *rig {
	t.Helper()
	lan.Require(t, "curl")
	if _, err := os.Stat("/usr/include/quickfix"); e == CPP && err != nil && os.Getenv("CI") != "true" {
		t.Skip("libquickfix-dev is not installed")
	}
	acceptor, err := acceptors[e]()
	// Tests share their cores, which must cause neither a swap nor a stale order.
	r := &rig{T: t, venueDir: t.TempDir(), Cluster: lan.NewCluster(lan.New(t), lan.ClusterOptions{FIX: true, Settings: map[string]string{
		"failover.beat": `"20ms"`, "failover.primary_misses": "25", "failover.backup_misses": "50",
		"fix.version": strconv.Quote(version), "fix.order_deadline": `"1m"`,
		"connector.timeout": map[bool]string{false: `"3s"`, true: `"10s"`}[*strict]}})}
	r.must(err)
	r.Upstream.Command = []string{acceptor, strconv.Itoa(int(r.UpstreamAddress().Port())), version, r.venueDir, "true"}
	r.Upstream.Command = append(r.Upstream.Command, args...)
	for _, n := range r.Nodes {
		n.Command = append(n.Command, "--http", metricsAddress)
	}
	r.startVenue()
	r.Start()
	r.awaitSession()

	cmd := r.Command("publish", "--name", "desk", "--timeout", "1m")
	stdin, err := cmd.StdinPipe()
	r.must(err)
	r.publisher, r.orders = r.Desk.StartCmd(cmd), make(chan string, 1<<14)
	go func() {
		defer stdin.Close()
		for id := range r.orders {
			// An order that is not written has no outcome, which fails the test.
			_, _ = fmt.Fprintf(stdin, "35=D|11=%s|55=ACME|54=1|38=100|40=1\n", id)
		}
	}()
	r.startReader()
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) startVenue() {
	r.Upstream.Start()
	r.Upstream.Await("listening", patience)
}

// awaitSession waits for a healthy pair whose session is open.
func (r *rig) awaitSession() (primary, backup *lan.Member) {
	r.Helper()
	return r.RolesIn(r.Await("the session is open", func(c report.Cluster) bool {
		open := false
		for _, n := range c.Nodes {
			open = open || n.Role == report.Primary && n.FIX.Open
		}
		return open && c.Health == report.OK
	}))
}

// hasMetrics waits until a node has the metrics, each given as a name and a value.
func (r *rig) hasMetrics(n *lan.Member, want ...string) {
	r.Helper()
	labels := regexp.MustCompile(`\{.*\}`)
	lan.Eventually(r.T, patience, fmt.Sprint("the metrics have ", want), func() bool {
		curl := n.Host.Start("curl", "--silent", "http://"+metricsAddress+"/metrics")
		curl.Wait(patience)
		page := labels.ReplaceAllString(curl.Stdout(), "")
		return !slices.ContainsFunc(want, func(m string) bool { return !strings.Contains(page, "\nunderstudy_"+m+"\n") })
	})
}

func (r *rig) position() (position string) {
	if len(r.feed) > 0 {
		position, _, _ = strings.Cut(r.feed[len(r.feed)-1], "\t")
	}
	return position
}

func (r *rig) startReader() {
	r.reader = r.Desk.StartCmd(r.Command("feed", "--name", "desk", "--follow", "--after", r.position()))
}

func (r *rig) killReader() {
	if r.reader.Exited() {
		r.Fatalf("the feed ended: %s", r.reader.Stderr())
	}
	r.reader.Kill()
	r.keep(r.reader.Stdout())
}

func (r *rig) keep(output string) {
	for line := range strings.Lines(output) {
		if whole, ok := strings.CutSuffix(line, "\n"); ok {
			r.feed = append(r.feed, whole)
		}
	}
}

func (r *rig) order(id string) {
	r.orders <- id
	r.sent = append(r.sent, id)
}

// during strikes while n more orders flow.
func (r *rig) during(n int, strike func()) {
	r.Helper()
	var striking sync.WaitGroup
	for i := range n {
		r.order(fmt.Sprint("o", len(r.sent)))
		if i == n/2 {
			striking.Go(strike)
		}
		if i%20 == 0 {
			time.Sleep(time.Millisecond)
		}
	}
	striking.Wait()
}

func (r *rig) awaitOutcomes() {
	r.Helper()
	lan.Eventually(r.T, patience, "every order has an outcome", func() bool { return strings.Count(r.publisher.Stdout(), "\n") == len(r.sent) })
}

// unanswered counts the outcomes that were no replies, for which the publisher prints an empty line.
func (r *rig) unanswered() int {
	output := r.publisher.Stdout()
	return strings.Count(output, "\n") - len(strings.Fields(output))
}

// A tally is what became of the orders and their reports.
type tally struct{ unknown, unknownButAcked, notRun, noAck, noFill, gaps, ends int }

// audit fails on whatever may never happen, and counts the rest.
func (r *rig) audit() (sum tally) {
	r.Helper()
	r.order("last")
	close(r.orders)
	r.publisher.Wait(patience)
	r.killReader()
	r.keep(r.Cluster.Run("feed", "--name", "desk", "--after", r.position()))

	orders, err := Orders(r.venueDir)
	r.must(err)
	reports := map[string]int{}
	for _, line := range r.feed {
		_, text, _ := strings.Cut(line, "\t")
		reports[text]++
	}
	sum.gaps, sum.ends = reports["#gap"], reports["#end"]
	replies := strings.Split(r.publisher.Stdout(), "\n")
	for i, id := range r.sent {
		ack, fill := fmt.Sprintf("35=8|11=%s|37=V-desk:%[1]s|39=0|150=0", id), fmt.Sprintf("35=8|11=%s|37=V-desk:%[1]s|39=2|150=F", id)
		ran := len(orders) > 0 && orders[0].ID == "desk:"+id
		switch {
		case i >= len(replies) || replies[i] != "" && (replies[i] != ack || !ran || reports[ack] != 1), reports[ack] > 1, reports[fill] > 1:
			r.Fatalf("order %s: ran %v, with %d acks and %d fills in the feed, and the reply %q\n%.1000s",
				id, ran, reports[ack], reports[fill], replies[min(i, len(replies)-1)], r.publisher.Stderr())
		case replies[i] == "":
			sum.unknown++
			sum.unknownButAcked += reports[ack]
		}
		if !ran {
			sum.notRun++
			continue
		}
		orders = orders[1:]
		sum.noAck += 1 - reports[ack]
		sum.noFill += 1 - reports[fill]
	}
	if len(orders) > 0 {
		r.Fatalf("the venue ran %s twice, or out of order", orders[0].ID)
	}
	r.Logf("%d orders: %+v", len(r.sent), sum)
	return sum
}
