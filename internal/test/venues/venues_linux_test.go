package venues

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

func TestFailoversAreExact(t *testing.T) {
	rounds := 6
	if *strict {
		rounds = 100
	}
	eachEngine(t, func(t *testing.T, e Engine) {
		r := start(t, e, "FIX.4.4", "memory")
		for round := range rounds {
			primary, _ := r.awaitSession()
			if round%3 == 2 {
				switchover := r.Desk.StartCmd(r.Command("switchover"))
				r.during(1000, func() { switchover.Wait(patience) })
			} else {
				r.during(1000, primary.Kill)
				r.killReader()
				r.startReader()
				primary.Start()
			}
			r.awaitOutcomes()
		}
		sum := r.audit()
		sum.gaps = 0 // A node can die with a heartbeat unread.
		if sum != (tally{}) {
			t.Errorf("not every order and report came once: %+v", sum)
		}
	})
}

func TestNothingRunsTwiceInTrouble(t *testing.T) {
	const venueLoses = 1
	orders := 400
	if *strict {
		orders = 10_000
	}
	eachEngine(t, func(t *testing.T, e Engine) {
		r := start(t, e, map[Engine]string{Go: "FIXT.1.1", CPP: "FIX.4.2"}[e])
		// A step that loses no facts may leave only the order in a dying venue's hand unknown.
		step := func(name string, mostUnknown int, do func(primary, backup *lan.Member)) {
			before := r.unanswered()
			do(r.awaitSession())
			r.awaitOutcomes()
			unknown := r.unanswered() - before
			t.Logf("%s: %d of %d ended unknown", name, unknown, orders)
			if unknown > mostUnknown {
				t.Errorf("%s: at most %d should have", name, mostUnknown)
			}
		}
		step("loss", orders, func(primary, backup *lan.Member) {
			for _, h := range []*lan.Host{primary.Host, backup.Host, r.Desk} {
				h.LoseInbound(0.1)
			}
			r.during(orders, primary.Kill)
			r.awaitOutcomes()
			r.LAN.Heal()
			primary.Start()
		})
		step("a backup that has just started", orders, func(primary, backup *lan.Member) {
			backup.Kill()
			r.must(os.RemoveAll(filepath.Join(filepath.Dir(r.Config), "state", backup.Name)))
			backup.Start()
			r.during(orders, primary.Kill)
			r.awaitOutcomes()
			primary.Start()
		})
		step("two primaries", orders, func(primary, backup *lan.Member) {
			primary.CutTo(backup.Host, r.Arbiters[0].Host)
			backup.CutTo(primary.Host)
			r.Arbiters[0].CutTo(primary.Host)
			r.Await("the backup takes over too", func(c report.Cluster) bool { return c.Primary != nil && *c.Primary == backup.Name })
			r.during(orders, func() {})
			r.awaitOutcomes()
			r.LAN.Heal()
		})
		step("a frozen holder", 0, func(primary, _ *lan.Member) {
			r.during(orders, primary.Freeze)
			r.Await("the backup has the session", func(c report.Cluster) bool {
				return slices.ContainsFunc(c.Nodes, func(n report.Member) bool { return n.Name != primary.Name && n.Node != nil && n.FIX.Open })
			})
			primary.Thaw()
		})
		step("both nodes restarted", orders, func(primary, backup *lan.Member) {
			r.during(orders, func() {
				backup.Kill()
				primary.Kill()
			})
			primary.Start()
			backup.Start()
		})
		step("the venue restarted", venueLoses, func(_, _ *lan.Member) {
			r.during(orders, r.Upstream.Kill)
			r.startVenue()
		})
		step("a new period", 0, func(_, _ *lan.Member) {
			r.Cluster.Run("fix", "logout")
			r.AwaitHealth(report.Down)
			r.Upstream.Kill()
			r.must(os.RemoveAll(filepath.Join(r.venueDir, "store")))
			r.startVenue()
			r.during(orders, func() {})
			r.Cluster.Run("fix", "new-period")
			r.Cluster.Run("fix", "logon")
		})
		// A venue that is killed forgets its open orders, and may have one in hand.
		if sum := r.audit(); sum.ends != 1 || sum.noAck > 1 || sum.noFill > 200 || *strict && sum.unknownButAcked > 0 {
			t.Errorf("the feed lacks too much: %+v", sum)
		}
	})
}

func TestBadOrdersAndAVenueThatForgets(t *testing.T) {
	eachEngine(t, func(t *testing.T, e Engine) {
		r := start(t, e, "FIX.4.4")
		bad := []struct{ line, cause string }{
			{"buy 100", "must start with its type"},
			{"35=5|11=a", "do not pass"},
			{"35=D|11=a|34=1", "tag 34 belongs to the session"},
			{"35=D|11=a|11=other:b", "tag 11 comes twice"},
			{"35=D|11=a|38=100|38=5000", "tag 38 comes twice"},
			{"35=D\x0111=a\x01354=6\x01355=x\x0111=b", "SOH inside"},
			{"35=F|11=a", "OrigClOrdID"},
			{"35=D|11=" + strings.Repeat("x", 60), "fix.max_id"},
		}
		cmd, lines := r.Command("publish", "--name", "rogue"), ""
		for _, b := range bad {
			lines += b.line + "\n"
		}
		cmd.Stdin = strings.NewReader(lines)
		rogue := r.Desk.StartCmd(cmd)
		if code := rogue.Wait(patience); code == 0 {
			t.Errorf("bad orders gave exit code 0")
		}
		r.during(10, func() {})
		if sum := r.audit(); sum != (tally{}) {
			t.Errorf("%+v", sum)
		}
		if output := r.Cluster.Run("feed", "--name", "rogue"); output != "" {
			t.Errorf("another terminal's feed has %q", output)
		}

		r.Desk.StartCmd(r.Command("proxy", "--name", "desk", "--listen", "127.0.0.1:8080")).Await("listening", patience)
		curl := r.Desk.Start("curl", "--silent", "http://127.0.0.1:8080/feed")
		curl.Wait(patience)
		if !strings.HasPrefix(curl.Stdout(), strings.Join(r.feed, "\n")) || !strings.HasSuffix(curl.Stdout(), "\t#current\n") {
			t.Errorf("the proxy gives another feed: %s", curl.Stdout())
		}

		primary, backup := r.awaitSession()
		counts, reasons := map[string]int{}, ""
		for line := range strings.Lines(r.Cluster.Run("fix", "audit", "--json", "--node", backup.Name)) {
			var record struct {
				Direction, Terminal, Reason, Message string
				Number                               int
			}
			r.must(json.Unmarshal([]byte(line), &record))
			counts[record.Direction+" "+record.Terminal]++
			reasons += record.Reason
			if record.Direction != "refused" && !strings.Contains(record.Message, fmt.Sprintf("\x0134=%d\x01", record.Number)) {
				t.Errorf("the number is wrong in %s", line)
			}
		}
		if counts["out desk"] != 11 || counts["in desk"] != 22 || counts["refused rogue"] != len(bad) || counts["out rogue"] != 0 {
			t.Errorf("the backup's audit trail has %v", counts)
		}
		for _, b := range bad {
			if !strings.Contains(rogue.Stderr(), b.cause) || !strings.Contains(reasons, b.cause) {
				t.Errorf("%q is not among the causes: %s", b.cause, rogue.Stderr())
			}
		}

		r.Upstream.Kill()
		r.must(os.RemoveAll(filepath.Join(r.venueDir, "store")))
		r.startVenue()
		primary.Await("the venue's numbers went backwards", patience)
		if r.AwaitHealth(report.Down).Upstream.Up {
			t.Error("status has the venue up")
		}
		r.hasMetrics(primary, "fix_stopped 1", "fix_session_open 0", "fix_closed 0", "fix_unknown_total 0")
		r.Cluster.Run("fix", "new-period")
		primary, _ = r.awaitSession()
		r.hasMetrics(primary, "fix_stopped 0", "fix_session_open 1")
		r.Cluster.Run("fix", "logout")
		r.hasMetrics(primary, "fix_session_open 0", "fix_closed 1")
	})
}
