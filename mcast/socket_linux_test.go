package mcast

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/understudy-ha/understudy/internal/test/lan"
)

func TestMain(m *testing.M) { lan.Main(m) }

var (
	group    = netip.MustParseAddrPort("239.192.0.1:7001")
	loopback = netip.MustParseAddrPort("127.0.0.1:0")
	rnd      = rand.NewChaCha8([32]byte{})
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func on(t *testing.T, name string) Options {
	t.Helper()
	lan.Require(t)
	iface, err := net.InterfaceByName(name)
	check(t, err)
	return Options{Interface: iface, Buffer: 200 << 10}
}

func join(t *testing.T, group netip.AddrPort, opts Options, filter ...bpf.Instruction) *Socket {
	t.Helper()
	s, err := Join(group, filter, opts)
	check(t, err)
	t.Cleanup(s.Close)
	return s
}

func bind(t *testing.T, addr netip.AddrPort, opts Options) *Socket {
	t.Helper()
	s, err := Bind(addr, opts)
	check(t, err)
	t.Cleanup(s.Close)
	return s
}

func one(to netip.AddrPort, text string) Burst {
	return Burst{To: to, Data: []byte(text), Size: len(text)}
}

func burst(length, size int) Burst {
	b := Burst{To: group, Data: make([]byte, length), Size: size}
	_, _ = rnd.Read(b.Data)
	return b
}

// expect checks that s receives the bursts' datagrams in order, and no others.
func expect(t *testing.T, s *Socket, bursts ...Burst) {
	t.Helper()
	var want, got [][]byte
	for _, b := range bursts {
		want = slices.AppendSeq(want, slices.Chunk(b.Data, b.Size))
	}
	batch := NewBatch(8)
	lan.Eventually(t, 10*time.Second, fmt.Sprint(len(want), " datagrams"), func() bool {
		for n := s.Read(batch); n > 0; n = s.Read(batch) {
			for i := range n {
				data, _ := batch.Datagram(i)
				got = append(got, bytes.Clone(data))
			}
		}
		return len(got) >= len(want)
	})
	if !slices.EqualFunc(got, want, bytes.Equal) {
		t.Fatalf("got %d datagrams, %.12q; want %d, %.12q", len(got), got, len(want), want)
	}
}

func withAndWithoutOffload(t *testing.T, test func(t *testing.T, in, out *Socket)) {
	for _, offload := range []bool{true, false} {
		t.Run(fmt.Sprint("offload=", offload), func(t *testing.T) {
			opts := on(t, "lo")
			opts.NoOffload = !offload
			out := bind(t, loopback, opts)
			test(t, join(t, group, opts), out)
			if out.Offload() != offload {
				t.Errorf("Offload() = %v", out.Offload())
			}
		})
	}
}

func TestBurstsArriveAsDatagrams(t *testing.T) {
	withAndWithoutOffload(t, func(t *testing.T, in, out *Socket) {
		for _, bursts := range [][]Burst{
			{burst(1, 1)},
			{burst(10, 1472)},
			{burst(44*1472, 1472)},
			{burst(64*60, 60)},
			{burst(3001, 1000), burst(7, 7), burst(500, 200)},
		} {
			check(t, out.Write(bursts))
			expect(t, in, bursts...)
		}
	})
}

func TestABurstIsReadAsOneMessageUnlessAFilterMustSeeEachDatagram(t *testing.T) {
	opts := on(t, "lo")
	out := bind(t, loopback, opts)
	plain, filtered := join(t, group, opts), join(t, group, opts, bpf.RetConstant{Val: 1 << 16})
	check(t, out.Write([]Burst{burst(20*1000+1, 1000)}))
	for in, want := range map[*Socket]int{plain: 21, filtered: 1} {
		var n int
		batch := NewBatch(1)
		lan.Eventually(t, 10*time.Second, "the burst arrives", func() bool {
			n = in.Read(batch)
			return n > 0
		})
		if n != want || !batch.Full() {
			t.Errorf("one message held %d datagrams, want %d; full: %v", n, want, batch.Full())
		}
	}
}

func TestDatagramNamesItsSource(t *testing.T) {
	opts, from := on(t, "lo"), netip.MustParseAddrPort("127.0.0.2:7002")
	in, batch := join(t, group, opts), NewBatch(1)
	check(t, bind(t, from, opts).Write([]Burst{one(group, "x")}))
	lan.Eventually(t, 10*time.Second, "a datagram", func() bool { return in.Read(batch) == 1 })
	if _, source := batch.Datagram(0); source != from {
		t.Errorf("from %s, want %s", source, from)
	}
}

func TestHearsOnlyItsGroup(t *testing.T) {
	opts := on(t, "lo")
	neighbour := netip.AddrPortFrom(group.Addr().Next(), group.Port())
	in, twin, other := join(t, group, opts), join(t, group, opts), join(t, neighbour, opts)
	unicast := one(netip.AddrPortFrom(loopback.Addr(), group.Port()), "unicast")
	theirs, ours := one(neighbour, "theirs"), one(group, "ours")
	check(t, bind(t, loopback, opts).Write([]Burst{unicast, theirs, ours}))
	expect(t, other, theirs)
	expect(t, in, ours)
	expect(t, twin, ours)
}

func TestHearsAndSendsOnlyOnItsInterface(t *testing.T) {
	host := lan.New(t).Host("a")
	host.Do(func() {
		lo, eth := on(t, "lo"), on(t, lan.Interface)
		inLo, inEth := join(t, group, lo), join(t, group, eth)
		outLo, outEth := bind(t, loopback, lo), bind(t, netip.AddrPortFrom(host.Addr, 0), eth)
		for range 2 {
			check(t, outLo.Write([]Burst{one(group, "lo")}))
			check(t, outEth.Write([]Burst{one(group, "eth")}))
			expect(t, inLo, one(group, "lo"))
			expect(t, inEth, one(group, "eth"))
		}
	})
}

// The kernel stops a batch at the first datagram that it refuses.
func TestPartialWriteGoesOn(t *testing.T) {
	withAndWithoutOffload(t, func(t *testing.T, in, out *Socket) {
		first, last := burst(300, 100), burst(250, 100)
		noPort := one(loopback, "refused")
		if err := out.Write([]Burst{first, noPort, last}); !errors.Is(err, unix.EINVAL) {
			t.Errorf("error %v, want EINVAL", err)
		}
		expect(t, in, first, last)
	})
}

func TestLongWriteTakesSeveralCalls(t *testing.T) {
	const perCall = 1024 // This is UIO_MAXIOV.
	opts := on(t, "lo")
	in := join(t, group, opts)
	bursts := slices.Repeat([]Burst{one(netip.AddrPortFrom(group.Addr(), 7009), "unheard")}, perCall-2)
	heard := []Burst{burst(1, 1), burst(2, 2), burst(3, 3), burst(4, 4)}
	check(t, bind(t, loopback, opts).Write(append(bursts, heard...)))
	expect(t, in, heard...)
}

func TestFallsBackFromTheFirstUnsentDatagram(t *testing.T) {
	opts := on(t, "lo")
	in, out := join(t, group, opts), bind(t, loopback, opts)
	// Without checksums the kernel refuses offload, but only when it is used.
	check(t, unix.SetsockoptInt(out.fd, unix.SOL_SOCKET, unix.SO_NO_CHECK, 1))
	if !out.Offload() {
		t.Fatal("no offload to fall back from")
	}
	bursts := []Burst{burst(9, 9), burst(350, 100), burst(200, 100)}
	check(t, out.Write(bursts))
	expect(t, in, bursts...)
	if out.Offload() {
		t.Error("offload is still on")
	}
}

func TestNeverFragments(t *testing.T) {
	host := lan.New(t).Host("a")
	host.Do(func() {
		out := bind(t, netip.AddrPortFrom(host.Addr, 0), on(t, lan.Interface))
		if err := out.Write([]Burst{burst(1473, 1473)}); !errors.Is(err, unix.EMSGSIZE) {
			t.Errorf("error %v, want EMSGSIZE", err)
		}
	})
}

func TestFilterAndOverflowAreCounted(t *testing.T) {
	opts := on(t, "lo")
	out := bind(t, loopback, opts)
	opts.Buffer = 8 << 10
	in := join(t, group, opts,
		bpf.LoadAbsolute{Off: 8, Size: 1}, bpf.JumpIf{Cond: bpf.JumpEqual, Val: 'y', SkipTrue: 1},
		bpf.RetConstant{Val: 0}, bpf.RetConstant{Val: 1 << 16})
	if in.Buffer() != opts.Buffer {
		t.Errorf("a buffer of %d, want %d", in.Buffer(), opts.Buffer)
	}
	check(t, out.Write([]Burst{one(group, "no"), one(group, "yes")}))
	expect(t, in, one(group, "yes"))

	const sent = 200
	filtered := in.Drops()
	check(t, out.Write(slices.Repeat([]Burst{one(group, "yes")}, sent)))
	read, batch := 0, NewBatch(sent)
	lan.Eventually(t, 10*time.Second, "each is read or counted", func() bool {
		read += in.Read(batch)
		return read+int(in.Drops()-filtered) == sent
	})
	if read == sent {
		t.Error("nothing overflowed")
	}
}

func TestAddressInUseIsAnError(t *testing.T) {
	opts, addr := on(t, "lo"), netip.MustParseAddrPort("127.0.0.1:7003")
	bind(t, addr, opts)
	if _, err := Bind(addr, opts); !errors.Is(err, unix.EADDRINUSE) {
		t.Errorf("error %v, want EADDRINUSE", err)
	}
}

func newPoller(t *testing.T, s *Socket, id int) *Poller {
	t.Helper()
	p, err := NewPoller()
	check(t, err)
	t.Cleanup(p.Close)
	check(t, p.Watch(s, id))
	p.SetDeadline(time.Now().Add(10 * time.Second))
	return p
}

func TestPollerWakesForDatagramsAndDeadlines(t *testing.T) {
	const id = MaxWatched - 1
	opts := on(t, "lo")
	in := join(t, group, opts)
	p := newPoller(t, in, id)
	check(t, bind(t, loopback, opts).Write([]Burst{one(group, "x")}))
	for range 2 { // It stays ready until it is read.
		if ready, expired := p.Wait(); ready != 1<<id || !ready.Has(id) || expired {
			t.Fatalf("ready %b, expired %v", ready, expired)
		}
	}
	p.Ignore(in)
	time.AfterFunc(5*time.Millisecond, func() { p.SetDeadline(time.Now()) })
	began := time.Now()
	if ready, expired := p.Wait(); ready != 0 || !expired || time.Since(began) > 5*time.Second {
		t.Errorf("ready %b, expired %v after %v", ready, expired, time.Since(began))
	}
}

func TestMutedSocketIsStillHeardAndDeadlinesHold(t *testing.T) {
	opts := on(t, "lo")
	in, out := join(t, group, opts), bind(t, loopback, opts)
	p := newPoller(t, in, 1)
	send := func() { _ = out.Write([]Burst{one(group, "x")}) }
	for _, delay := range []time.Duration{0, 5 * time.Millisecond} { // While it is muted, and once the wait has undone that.
		p.Mute(1)
		p.SetDeadline(time.Now().Add(10 * time.Second))
		if delay == 0 {
			send()
		} else {
			time.AfterFunc(delay, send)
		}
		if ready, expired := p.Wait(); ready != 1<<1 || expired || in.Read(NewBatch(4)) != 1 {
			t.Fatalf("after %v: ready %b, expired %v", delay, ready, expired)
		}
	}
	for range 2 { // One that has passed does not end the next wait too.
		deadline := time.Now().Add(5 * time.Millisecond)
		p.SetDeadline(deadline)
		if ready, expired := p.Wait(); ready != 0 || !expired || time.Now().Before(deadline) {
			t.Fatalf("ready %b, expired %v, %v before the deadline", ready, expired, time.Until(deadline))
		}
	}
}

func TestAWaitThatKeepsItsThreadEndsAsAnyOther(t *testing.T) {
	opts := on(t, "lo")
	in, out := join(t, group, opts), bind(t, loopback, opts)
	p := newPoller(t, in, 1)
	long := time.Now().Add(time.Minute)
	for _, stay := range []bool{true, true, false} { // The last must hear the socket that the others muted.
		waitFor := func(event func()) (Ready, bool) {
			p.SetDeadline(long)
			done := make(chan struct{})
			time.AfterFunc(5*time.Millisecond, func() {
				event()
				close(done)
			})
			defer func() { <-done }() // The wait can end before the event returns, and a socket takes one writer.
			if stay {
				p.Stay()
			}
			return p.Wait()
		}
		ready, expired := waitFor(func() { _ = out.Write([]Burst{one(group, "x")}) })
		if ready != 1<<1 || in.Read(NewBatch(4)) != 1 {
			t.Fatalf("stay %v, a datagram: ready %b, expired %v", stay, ready, expired)
		}
		for _, from := range []time.Duration{-time.Hour, time.Millisecond} {
			ready, expired = waitFor(func() { p.SetDeadline(time.Now().Add(from)) })
			if ready != 0 || !expired || time.Now().After(long) {
				t.Fatalf("stay %v, a deadline in %v: ready %b, expired %v", stay, from, ready, expired)
			}
		}
	}
}

func TestNoAllocation(t *testing.T) {
	withAndWithoutOffload(t, func(t *testing.T, in, out *Socket) {
		p, batch, bursts := newPoller(t, in, 0), NewBatch(16), []Burst{burst(10*1472, 1472), burst(9, 9)}
		allocs := testing.AllocsPerRun(100, func() {
			check(t, out.Write(bursts))
			for read := 0; read < 11; {
				if _, expired := p.Wait(); expired {
					t.Fatalf("only %d datagrams came", read)
				}
				read += in.Read(batch)
				batch.Datagram(0)
			}
		})
		if allocs != 0 {
			t.Errorf("%v allocations for each write and read", allocs)
		}
	})
}
