package faults

import (
	"hash/crc32"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/test/lan"
)

const (
	tills = 8
	// unknownRetries is how often a till tries again after an unknown outcome.
	unknownRetries = 3
)

// A span is a stretch of time.
type span struct{ from, to time.Time }

func (a span) overlaps(b span) bool { return a.from.Before(b.to) && b.from.Before(a.to) }

// A sale is one key, as its till saw it.
type sale struct {
	name     string
	inFlight span // It ends with the first outcome.
	receipts []receipt
}

// A day is the sales that tills make while a test causes faults.
type day struct {
	*shop
	closed chan struct{}
	close  func() // It returns once every till has finished its sale.
	tills  sync.WaitGroup

	salesMu sync.Mutex
	sales   []*sale
}

func (d *day) newSale() *sale {
	d.salesMu.Lock()
	defer d.salesMu.Unlock()
	s := &sale{name: saleName(len(d.sales)), inFlight: span{from: time.Now()}}
	d.sales = append(d.sales, s)
	return s
}

func (d *day) count() int {
	d.salesMu.Lock()
	defer d.salesMu.Unlock()
	return len(d.sales)
}

// till makes one sale after another. Every fifth is sent twice at once, as by an impatient caller.
func (d *day) till() {
	for n := 0; ; n++ {
		select {
		case <-d.closed:
			return
		default:
		}
		s := d.newSale()
		var second sync.WaitGroup
		var impatient receipt
		if n%5 == 0 {
			second.Go(func() { impatient = d.post(s.name, s.name) })
		}
		d.persist(s)
		second.Wait()
		if impatient.taken() {
			s.receipts = append(s.receipts, impatient)
		}
	}
}

func (d *day) persist(s *sale) {
	for len(s.receipts) <= unknownRetries && time.Since(s.inFlight.from) < patience && d.t.Context().Err() == nil {
		if r := d.post(s.name, s.name); r.taken() {
			if s.receipts == nil {
				s.inFlight.to = time.Now()
			}
			s.receipts = append(s.receipts, r)
			if r.outcome != "unknown" {
				return
			}
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// openDay starts the tills. The server takes up to 30 ms, so that calls are under way at each
// fault. The beat is slow even in a strict run, since a primary that stalls counts as a crash.
func openDay(t *testing.T, o lan.ClusterOptions) *day {
	t.Helper()
	o.Settings = slowBeat
	d := &day{closed: make(chan struct{}), shop: openShop(t, o, func(sale string) int {
		time.Sleep(time.Duration(crc32.ChecksumIEEE([]byte(sale))%30) * time.Millisecond)
		return http.StatusOK
	})}
	d.close = sync.OnceFunc(func() {
		close(d.closed)
		d.tills.Wait()
	})
	t.Cleanup(d.close)
	for range tills {
		d.tills.Go(d.till)
	}
	return d
}

func TestRapidSwitchoversLeaveNothingUnknown(t *testing.T) { inEachArrangement(t, switchRapidly) }

func switchRapidly(t *testing.T, o lan.ClusterOptions) {
	swaps := uint64(40)
	if *strict {
		swaps = 1000
	}
	d := openDay(t, o)
	first, began := d.Status().Epoch, time.Now()
	// Orders that overlap follow each other closely. Some are refused, and some see no new primary.
	for d.Status().Epoch < first+swaps {
		var orders []*lan.Process
		for range 6 {
			orders = append(orders, d.Desk.StartCmd(d.Command("switchover")))
			time.Sleep(time.Millisecond)
		}
		for _, p := range orders {
			p.Wait(patience)
		}
		if time.Since(began) > time.Duration(swaps)*time.Second {
			t.Fatal("the roles do not swap")
		}
	}
	d.close()
	for _, s := range d.sales {
		if len(s.receipts) == 0 {
			t.Fatalf("%s got no outcome", s.name)
		}
		for _, r := range s.receipts {
			d.paidOnce("after rapid switchovers", s.name, r)
		}
	}
	d.figure("%d sales through %d switchovers in %v", len(d.sales), d.Status().Epoch-first, time.Since(began).Round(time.Second))
}

func TestNoSaleIsChargedTwice(t *testing.T) { inEachArrangement(t, sellThroughFaults) }

func sellThroughFaults(t *testing.T, o lan.ClusterOptions) {
	sales, faults := 600, 6
	if *strict {
		sales, faults = 10_000, 50
	}
	d := openDay(t, o)
	var crashes []span // Each lasts until another node is seen to be primary.
	crash := func() {
		from := time.Now()
		old := d.elect(d.primary.Kill)
		crashes = append(crashes, span{from, time.Now()})
		old.Start()
	}
	cycle := []func(){
		crash, func() { d.Run("switchover") }, d.crashProxy, crash,
		func() { d.restart(d.primary) }, func() { d.crashAndStart(d.backup) },
	}
	for i := range faults {
		lan.Eventually(t, patience, "the tills go on", func() bool { return d.count() >= (i+1)*sales/faults })
		d.settle()
		cycle[i%len(cycle)]()
		d.settle()
	}
	d.close()

	var unknown, unknownButCharged int
	for _, s := range d.sales {
		if len(s.receipts) == 0 {
			t.Fatalf("%s got no outcome", s.name)
		}
		receipts := append(s.receipts, d.pay(s.name, s.name)) // The shop checks each sale again at closing time.
		charges := d.charges(s.name)
		for _, r := range receipts {
			switch {
			case charges > 1, r.outcome != "unknown" && (r != paid(s.name) || charges == 0):
				t.Fatalf("%s was charged %d times, and its till got %+v", s.name, charges, receipts)
			case r.outcome == "unknown" && !slices.ContainsFunc(crashes, s.inFlight.overlaps):
				t.Fatalf("%s was not in flight at a crash, but its till got %+v", s.name, receipts)
			}
		}
		if slices.ContainsFunc(receipts, func(r receipt) bool { return r.outcome == "unknown" }) {
			unknown++
			unknownButCharged += charges
		}
	}
	d.figure("%d sales, %d faults, %d crashes of the primary, %d unknown, of which %d were charged",
		len(d.sales), faults, len(crashes), unknown, unknownButCharged)
}
