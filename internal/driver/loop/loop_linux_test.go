package loop_test

import (
	"bytes"
	"context"
	"net/netip"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/loop"
	"github.com/understudy-ha/understudy/internal/keyring"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/test/inproc"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/internal/wire"
)

func TestMain(m *testing.M) { lan.Main(m) }

const patience = 20 * time.Second

// A party is a loop, and a machine that notes what the loop does with it.
type party struct {
	*loop.Loop
	t *testing.T

	// The loop's lock guards these.
	heard    []string
	wake     mono.Time // Advance asks for this time, until it has come.
	woken    bool
	overhear bool
	news     *loop.Cond // If set, it is notified of each datagram.
	byWaiter bool       // The last datagram was received inside a Wait.

	logging sync.Mutex
	log     bytes.Buffer
}

func (p *party) Receive(_ mono.Time, d *wire.Datagram) {
	for _, body, ok := d.Records.Next(); ok; _, body, ok = d.Records.Next() {
		p.heard = append(p.heard, string(body))
	}
	if p.news != nil {
		p.news.Notify()
		p.byWaiter = bytes.Contains(debug.Stack(), []byte("loop.(*Cond).Wait"))
	}
}

func (p *party) Advance(now mono.Time) mono.Time {
	if p.overhear {
		p.Overhear(true, true)
	}
	p.woken = now >= p.wake
	if p.woken {
		return mono.Never
	}
	return p.wake
}

func (p *party) Write(line []byte) (int, error) {
	p.logging.Lock()
	defer p.logging.Unlock()
	return p.log.Write(line)
}

func run(t *testing.T, opts loop.Options) *party {
	t.Helper()
	p := &party{t: t}
	opts.Logger = zerolog.New(p)
	var err error
	p.Loop, err = loop.New(opts)
	if err != nil {
		t.Fatal(err)
	}
	inproc.Go(t, func(ctx context.Context) error { p.Run(ctx, p); return nil })
	return p
}

func only(a wire.Audience) []wire.Audience { return []wire.Audience{a} }

func terminal(t *testing.T, cfg *config.Config) *party {
	return run(t, loop.Options{Config: cfg, Hear: only(wire.Responses), Send: only(wire.Requests),
		Terminal: func(string) (string, error) { return "desk", nil }})
}

func node(t *testing.T, cfg *config.Config) *party {
	return run(t, loop.Options{Config: cfg, Hear: []wire.Audience{wire.Requests, wire.Confirms}, Send: only(wire.Responses)})
}

func (p *party) send(route wire.Route, texts ...string) {
	p.Lock()
	for _, text := range texts {
		p.Env.Out.Add(route, wire.KindPing, []byte(text))
	}
	p.Unlock()
	p.Flush()
}

// answer sends a terminal a response, on the group, and the backup's copy of it.
func (p *party) answer(terminal *party, text string) {
	records := wire.AppendRecord(nil, wire.KindPing, []byte(text))
	p.Lock()
	p.Env.Out.AddPacket(to(terminal), wire.Delivery{Role: wire.ToTerminal, Terminal: terminal.Env.Terminal, Key: p.DataKeys().Current}, records)
	p.Env.Out.AddPacket(to(terminal), wire.Delivery{}, records)
	p.Unlock()
	p.Flush()
}

func (p *party) await(what string, ok func() bool) {
	p.t.Helper()
	lan.Eventually(p.t, patience, what, func() bool {
		p.Lock()
		defer p.Unlock()
		return ok()
	})
}

// hears checks all that has come since the last call.
func (p *party) hears(texts ...string) {
	p.t.Helper()
	p.await("the last record comes", func() bool { return slices.Contains(p.heard, texts[len(texts)-1]) })
	p.Lock()
	defer p.Unlock()
	if !slices.Equal(p.heard, texts) {
		p.t.Fatalf("heard %.20q, want %.20q", p.heard, texts)
	}
	p.heard = nil
}

func (p *party) logs(text string) {
	p.t.Helper()
	lan.Eventually(p.t, patience, "the log says "+text, func() bool {
		p.logging.Lock()
		defer p.logging.Unlock()
		return strings.Contains(p.log.String(), text)
	})
}

var toNodes = wire.Route{Audience: wire.Requests}

func to(p *party) wire.Route { return wire.Route{Audience: wire.Responses, To: p.Env.Self.Address()} }

func TestRecordsArriveWholeAndInOrder(t *testing.T) {
	cfg := inproc.Config(t)
	n, desk := node(t, cfg), terminal(t, cfg)
	var texts []string
	for i := range 100 { // These are more datagrams than one batch holds.
		texts = append(texts, strings.Repeat(string(rune('!'+i%90)), 700+7*i))
	}
	desk.send(toNodes, texts...)
	n.hears(texts...)
}

func TestTerminalHearsOnlyItsOwnAndABackupAll(t *testing.T) {
	cfg := inproc.Config(t)
	primary, backup, first, second := node(t, cfg), node(t, cfg), terminal(t, cfg), terminal(t, cfg)
	backup.await("it is told to overhear", func() bool { backup.overhear = true; return true })
	turns := backup.Turns()
	backup.await("it has had a whole turn", func() bool { backup.Kick(); return backup.Turns() > turns+1 })

	primary.answer(first, "first")
	primary.answer(second, "second")
	primary.send(wire.Route{Audience: wire.Responses}, "all")
	first.hears("first")
	second.hears("second")
	backup.hears("first", "second", "all")

	// Requests put it on a timer. It must miss nothing then, nor once they have stopped.
	for _, pause := range []time.Duration{0, 0, 20 * time.Millisecond} {
		time.Sleep(pause)
		first.send(toNodes, "request")
		backup.hears("request")
		primary.answer(first, "response")
		backup.hears("response")
	}
}

func TestMachineIsAdvancedWhenItAsks(t *testing.T) {
	const naps, longestWait = 20, 100 * time.Millisecond
	p := terminal(t, inproc.Config(t))
	quickest := patience
	for range naps {
		began := time.Now()
		p.Lock()
		p.wake, p.woken = mono.Now().Add(2*time.Millisecond), false
		p.Unlock()
		p.Flush()
		p.await("it is woken", func() bool { return p.woken })
		quickest = min(quickest, time.Since(began))
		if quickest < longestWait/2 && p.Turns() > 2 {
			return
		}
	}
	t.Errorf("never sooner than %v: only the idle timer wakes it", quickest)
}

func TestWrongKeyIsCountedUntilTheKeysAreReloaded(t *testing.T) {
	cfg := inproc.Config(t)
	other := *cfg
	other.Keys.Data = filepath.Join(t.TempDir(), "data.key")
	if err := keyring.Create(other.Keys.Data); err != nil {
		t.Fatal(err)
	}
	n, desk := node(t, cfg), terminal(t, &other)
	desk.send(toNodes, "wrong key")
	n.await("a drop", func() bool { return n.Stats().Drops[seal.UnknownKey] == 1 })
	n.Reload(t.Context())
	n.logs(`"last_from":"127.0.0.1","unknown_key":1`)

	if err := os.Rename(other.Keys.Data, cfg.Keys.Data); err != nil {
		t.Fatal(err)
	}
	n.Reload(t.Context())
	desk.Reload(t.Context())
	n.logs("reloaded the keys")
	desk.logs("keeping the keys in use") // Its file is gone.
	desk.send(toNodes, "right key")
	n.hears("right key")
}

func TestNewNamesWhatIsMissing(t *testing.T) {
	for setting, spoil := range map[string]func(*config.Config){
		"network.interface": func(c *config.Config) { c.Network.Interface = "absent0" },
		"keys.data":         func(c *config.Config) { c.Keys.Data += ".absent" },
		"upstream.address":  func(c *config.Config) { c.Upstream.Address = netip.MustParseAddrPort("10.77.0.9:7400") },
	} {
		cfg := inproc.Config(t)
		spoil(cfg)
		_, err := loop.New(loop.Options{Config: cfg, Hear: only(wire.Forwards), Send: only(wire.Confirms)})
		if err == nil || !strings.Contains(err.Error(), setting) {
			t.Errorf("%s: %v", setting, err)
		}
	}
}

func TestOfflineLoopTurnsButItsMachineStandsStill(t *testing.T) {
	cfg := inproc.Config(t)
	cfg.Network.Interface = "absent0"
	p := run(t, loop.Options{Config: cfg, Hear: only(wire.Control), Send: only(wire.Control), Patient: true})
	p.logs("waiting for the network")
	p.await("turns", func() bool { return p.Turns() >= 3 })
	p.Lock()
	defer p.Unlock()
	if p.woken || p.Offline() == nil || p.Stats().Address.IsValid() {
		t.Errorf("advanced %v, offline %v, address %v", p.woken, p.Offline(), p.Stats().Address)
	}
}

// rally has p wait for one datagram after another, and reports whether it came to
// receive one on its own goroutine within so many.
func (p *party) rally(rounds int, send func()) (borrowed bool) {
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	p.Lock()
	defer p.Unlock()
	for ; rounds > 0 && !borrowed; rounds-- {
		p.heard = nil
		send()
		for len(p.heard) == 0 {
			if err := p.news.Wait(ctx); err != nil {
				p.t.Fatal(err)
			}
		}
		borrowed = p.byWaiter
	}
	return borrowed
}

func (p *party) expectNews(idle bool) {
	p.Lock()
	defer p.Unlock()
	p.news = p.NewCond(func() bool { return idle })
}

func TestALoneWaiterTurnsAnIdleLoopAndRunTakesItBack(t *testing.T) {
	cfg := inproc.Config(t)
	n, desk := node(t, cfg), terminal(t, cfg)
	n.expectNews(true)
	borrow := func() {
		t.Helper()
		if !n.rally(100_000, func() { desk.send(toNodes, "ball") }) {
			t.Fatal("the waiter never turned the loop")
		}
	}
	borrow()
	desk.send(toNodes, "afterwards")
	n.await("Run turns it while nobody waits", func() bool { return slices.Contains(n.heard, "afterwards") })

	borrow()
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	n.Lock()
	defer n.Unlock()
	for n.news.Wait(ctx) == nil { // Nothing more comes, so a borrower that missed its context would hang here.
	}
}

func TestTheLoopIsLentToNobodyElse(t *testing.T) {
	never := func(t *testing.T, p *party, send func()) {
		if p.rally(300, send) {
			t.Error("the waiter turned the loop")
		}
	}
	t.Run("with work under way", func(t *testing.T) {
		cfg := inproc.Config(t)
		n, desk := node(t, cfg), terminal(t, cfg)
		n.expectNews(false)
		never(t, n, func() { desk.send(toNodes, "ball") })
	})
	t.Run("beside another waiter", func(t *testing.T) {
		cfg := inproc.Config(t)
		n, desk := node(t, cfg), terminal(t, cfg)
		n.expectNews(true)
		n.Lock()
		go func() { // It inherits the lock, so it waits before the rally begins.
			defer n.Unlock()
			_ = n.NewCond(nil).Wait(t.Context())
		}()
		never(t, n, func() { desk.send(toNodes, "ball") })
	})
	t.Run("in a member", func(t *testing.T) {
		opts := loop.Options{Config: inproc.Config(t), Hear: only(wire.Control), Send: only(wire.Control)}
		member, peer := run(t, opts), run(t, opts)
		member.expectNews(true)
		never(t, member, func() { peer.send(wire.Route{Audience: wire.Control}, "ball") })
	})
}

func TestOneKeyInBothFilesIsRefused(t *testing.T) {
	cfg := inproc.Config(t)
	key, err := os.ReadFile(cfg.Keys.Data)
	if err == nil {
		err = os.WriteFile(cfg.Keys.Control, key, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	both := []wire.Audience{wire.Control, wire.Responses}
	if _, err := loop.New(loop.Options{Config: cfg, Hear: both, Send: both}); err == nil || !strings.Contains(err.Error(), "holds the same key") {
		t.Errorf("a node starts with %v", err)
	}
}
