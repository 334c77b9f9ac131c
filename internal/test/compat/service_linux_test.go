package compat

import (
	"bytes"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/netip"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/quorum"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/snapfile"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/service"
)

// A counter reads as much of the simulator's model service as says how far each stream has come.
type counter struct {
	Peers []struct {
		Stream service.Stream
		Last   uint64
	}
	applied, inOrder int
}

func (c *counter) Restore(r io.Reader) error { return json.NewDecoder(r).Decode(c) }
func (c *counter) Snapshot() io.WriterTo     { return new(bytes.Buffer) }

func (c *counter) Apply(_ service.Env, r *service.Request, _ []byte) ([]byte, error) {
	c.applied++
	for i, p := range c.Peers {
		if p.Stream == r.Stream && p.Last+1 == r.Seq {
			c.Peers[i].Last++
			c.inOrder++
		}
	}
	return nil, nil
}

func TestAServicesSnapshotAndLogStillOpen(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	state := t.TempDir()
	must(exec.CommandContext(t.Context(), "tar", "-xzf", filepath.Join("testdata", "v2", "service.tar.gz"), "--no-same-owner", "-C", state).Run())
	snapshots, err := journal.OpenDir(state, quorum.SnapshotDir)
	must(err)
	defer snapshots.Close()
	dir, err := journal.OpenDir(state, "log")
	must(err)
	log, err := journal.Open(dir, quorum.JournalOptions)
	must(err)
	defer log.Close()

	const beat = 10 * time.Millisecond
	cfg := &config.Config{
		Upstream: config.Upstream{Service: true, StreamTimeout: time.Minute},
		Failover: config.Failover{Beat: beat, PrimaryMisses: 5, BackupMisses: 20},
		Nodes:    []config.Node{{Name: "a", Address: netip.MustParseAddrPort("127.0.0.1:7420")}},
	}
	c := new(counter)
	opts := quorum.ReplicaOptions{Snapshots: snapfile.New(snapshots), Overdue: func(mono.Time) bool { return false }}
	opts.Service = c
	env := machine.Env{Config: cfg, Out: wire.NewOutbox(1400), Rand: rand.New(rand.NewPCG(1, 1)), Roster: new(wire.Roster)}
	m := quorum.New(env, 0, quorum.Options{Name: "a", Started: time.Now(), Replica: opts})
	must(m.Recover(log))
	for now := mono.Time(1); now < mono.Time(time.Second); now = now.Add(beat) {
		m.Advance(now)
		must(m.Err())
		for job := m.NextJob(); job != nil; job = m.NextJob() {
			job.Run()
			m.Finished(job)
		}
		if page := m.NextPage(); page != nil {
			reader := log.NewReader()
			must(page.Read(reader))
			must(reader.Close())
			m.Paged(page)
		}
	}

	r := m.Replica()
	if r == nil {
		t.Fatal("the replica was not restored")
	}
	if last := c.Peers[0].Last; c.inOrder == 0 || c.applied != c.inOrder+3 || last != 60 {
		t.Errorf("of the %d requests after the snapshot, %d went on from it, up to request %d", c.applied, c.inOrder, last)
	}
	if s := r.Named("t0", "t0", false); s == nil || s.Number(s.Given()) != 60 {
		t.Error("the named stream has lost its place")
	}
	if keys := r.Keys().Attempts; keys != 3 {
		t.Errorf("it has %d idempotency keys", keys)
	}
}
