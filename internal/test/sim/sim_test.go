package sim

import (
	"flag"
	"io"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/wire"
)

var (
	first  = flag.Uint64("first", 1, "the first seed")
	seeds  = flag.Uint64("seeds", 3000, "how many seeds to run")
	within = flag.Duration("within", 0, "stop early after this long")
	replay = flag.Uint64("seed", 0, "run only this seed, and print what happens")
)

// rare lists what the seeds must reach between them, or they prove little.
var rare = []string{
	"two primaries", "stale forward", "resend", "socket overflow", "no room at a node", "eviction", "unproven sender",
	"open refused", "stream expired", "unknown outcome", "rejected by a node", "event",
	"redelivery", "clean stop", "disk fault", "inherited outcome", "journal thrown away",
	"journal lost", "claim refused for a lost journal", "lost journal accepted",
	"response overheard in place of a confirm", "presence heard", "vacant with no arbiter",
	"hostile datagram forbidden", "hostile datagram forged",
	"connector repeat", "unflagged on an adopted stream", "not sent again", "call given back", "stored reply", "planned work", "rapid switchovers",
	"a greedy terminal at its share of streams", "a greedy terminal at its share of backlog",
	"past its deadline", "within its deadline",
	"write confirmed", "write not confirmed", "settings restored", "halted or blocked", "exempt from a halt", wire.ReasonDrained.String(),
	"accepted", "hand-over rejected", "redelivered by a quorum", "stream reopened", "snapshot taken over", "log read back", "run moved",
	"dead letter: rejected", "dead letter: failed", "dead letter: set aside", "dead letter retried", "dead letters full", "retry refused",
	"file delivered through a quorum", "restored state noticed", "second founding refused",
	"member replaced", "unsynced writes lost under ack = disk", "unsynced writes lost under ack = memory", "a majority lost its memory",
	wire.ReasonSilent.String(), wire.ReasonDied.String(), wire.ReasonUpstream.String(), wire.ReasonDeafToRequests.String(),
	wire.ReasonSwitchover.String(), wire.ReasonPromoted.String(), wire.ReasonSuperseded.String(), wire.ReasonMinority.String(),
}

func TestSeeds(t *testing.T) { playSeeds(t, Run, *seeds, rare) }

// A run with a FIX venue is longer, so there are fewer.
func TestFIX(t *testing.T) {
	playSeeds(t, RunFIX, max(*seeds/20, 1), []string{"two primaries", "venue restarted", "venue crashed with an order in hand", "new period",
		"order resent with PossResend", "order unknown, and run", "order unknown, and not run", "gap in a feed", "end of a period in a feed"})
}

// rareWithReplicas lists what the seeds of a service must reach, and those of a quorum's connector too.
var rareWithReplicas = []string{
	"snapshot saved", "snapshot fetched", "turn paused", "log read back", "member replaced", "a majority lost its memory",
	"file delivered through a quorum", "inherited outcome", "name taken from a live stream", "stored reply", "dead letter retried", "dead letters full",
	"halted or blocked", "a quorum of one grew", "recovered from one disk", "a greedy terminal at its share of backlog",
}

func TestService(t *testing.T) {
	playSeeds(t, RunService, max(*seeds/10, 1), append([]string{"crash in a snapshot's job", "service restored", "service restored while it ran", "service panicked",
		"a service's calls were undone", "event", "timer fired", "close told to a service", "setting seen by a service", "key evicted", "key expired",
		"node outvoted", "no majority agrees"}, rareWithReplicas...))
}

func TestQuorumConnector(t *testing.T) {
	playSeeds(t, RunQuorumConnector, max(*seeds/15, 1), append([]string{"planned work", "rapid switchovers", "not sent again", "connector repeat",
		"call outlived its role", "call given back", "past its deadline", "within its deadline", "a hand-over waited for the server"}, rareWithReplicas...))
}

func playSeeds(t *testing.T, play func(uint64, io.Writer) (Result, error), count uint64, rare []string) {
	if *replay != 0 {
		if _, err := play(*replay, os.Stdout); err != nil {
			t.Fatal(err)
		}
		return
	}
	// Runs leave much garbage and little else; collecting less often halves their time.
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	var (
		mu          sync.Mutex
		wg          sync.WaitGroup
		ran, failed uint64
		marks       = map[string]int{}
		started     = time.Now()
	)
	for range runtime.GOMAXPROCS(0) {
		wg.Go(func() {
			mu.Lock()
			defer mu.Unlock()
			for ran < count && failed < 5 && (*within == 0 || time.Since(started) < *within) {
				seed := *first + ran
				ran++
				mu.Unlock()
				result, err := play(seed, nil)
				mu.Lock()
				if err != nil {
					failed++
					t.Errorf("%v\nreplay it: go test ./internal/test/sim -run %s -seed %d", err, t.Name(), seed)
				}
				for mark, n := range result.Marks {
					marks[mark] += min(n, 1)
				}
			}
		})
	}
	wg.Wait()
	t.Logf("%d seeds from %d in %v; %d failed", ran, *first, time.Since(started).Round(time.Second), failed)
	for _, mark := range slices.Sorted(maps.Keys(marks)) {
		t.Logf("%8d reached: %s", marks[mark], mark)
	}
	for _, mark := range rare {
		if ran == count && *seeds >= 3000 && marks[mark] == 0 {
			t.Errorf("no seed reached %q", mark)
		}
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	digests := map[uint64]bool{}
	for seed := range uint64(50) {
		one, _ := Run(seed, nil)
		two, _ := Run(seed, nil)
		if one.Digest != two.Digest || digests[one.Digest] {
			t.Fatalf("seed %d gave traffic %x, then %x; another seed gave the same: %v", seed, one.Digest, two.Digest, digests[one.Digest])
		}
		digests[one.Digest] = true
	}
}
