package faults

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"time"

	"github.com/google/btree"

	understudynode "github.com/understudy-ha/understudy/node"
	"github.com/understudy-ha/understudy/service"
)

const (
	// registersArg makes the test binary a node that runs [registers]. skewedArg may follow it.
	registersArg = "registers"
	// skewedArg makes that node store another value than it is given, under skewedKey.
	skewedArg = "skewed"
	skewedKey = firstBallast - 1

	ballastBytes = 1 << 10
	// firstBallast is above the key of every register.
	firstBallast = 1 << 40
)

// A verb is the first byte of a request. A key and a value follow, and then any padding.
type verb byte

const (
	verbRead  verb = iota // The reply is the register's value.
	verbSwap              // It stores the value, and replies with the old one.
	verbTick              // The reply counts the ticks. So does an event at once, and another from a timer.
	verbGrow              // It adds as many cells of ballast as the value says.
	verbCount             // The reply counts all requests, with this one.
	verbSum               // Each node prints a hash of its whole state.
)

// These begin the events of a tick.
const (
	eventAtOnce = iota
	eventOfTimer
)

func encodeRequest(v verb, key, value uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte{byte(v)}, key), value)
}

type cell struct {
	key, value uint64
	ballast    *[ballastBytes]byte
}

type totals struct{ Requests, Ticks, Ballast, Cells uint64 }

// registers is the service under test. Its ballast is real memory, which swaps keep changing.
type registers struct {
	totals
	cells  *btree.BTreeG[cell]
	skewed bool
}

func newCells() *btree.BTreeG[cell] {
	return btree.NewG(32, func(a, b cell) bool { return a.key < b.key })
}

func runRegisters() {
	s := &registers{cells: newCells()}
	os.Args = os.Args[1:]
	if os.Args[1] == skewedArg {
		s.skewed, os.Args = true, os.Args[1:]
	}
	understudynode.Main(understudynode.Options{Service: s})
}

func (s *registers) Apply(env service.Env, r *service.Request, buf []byte) ([]byte, error) {
	if len(r.Body) < 17 {
		return nil, errors.New("not a request")
	}
	key, value := binary.BigEndian.Uint64(r.Body[1:]), binary.BigEndian.Uint64(r.Body[9:])
	old, _ := s.cells.Get(cell{key: key})
	reply := old.value
	s.Requests++
	switch verb(r.Body[0]) {
	case verbRead:
	case verbSwap:
		if s.skewed && key == skewedKey {
			value++
		}
		s.cells.ReplaceOrInsert(cell{key: key, value: value})
		if c, ok := s.cells.Get(cell{key: firstBallast + value*7919%max(s.Ballast, 1)}); ok {
			c.value = value
			s.cells.ReplaceOrInsert(c)
		}
	case verbTick:
		s.Ticks++
		reply = s.Ticks
		count := binary.BigEndian.AppendUint64(nil, s.Ticks)
		pushTick(env, eventAtOnce, count)
		env.SetTimer(string(count), env.Now().Add(20*time.Millisecond))
	case verbGrow:
		s.grow(value)
	case verbCount:
		reply = s.Requests
	case verbSum:
		go printSum(s.Snapshot(), value)
	}
	return binary.BigEndian.AppendUint64(buf, reply), nil
}

func (s *registers) OnTimer(env service.Env, key string) { pushTick(env, eventOfTimer, []byte(key)) }

// pushTick leaves it to the ticker to miss an event that is refused.
func pushTick(env service.Env, kind byte, count []byte) {
	_ = env.Push(service.Stream{Terminal: tickerName, Name: tickerName, Shared: true}, append([]byte{kind}, count...))
}

func (s *registers) grow(cells uint64) {
	dice := rand.NewPCG(s.Ballast, 1)
	for range cells {
		c := cell{key: firstBallast + s.Ballast, ballast: new([ballastBytes]byte)}
		for at := 0; at < ballastBytes; at += 8 {
			binary.LittleEndian.PutUint64(c.ballast[at:], dice.Uint64())
		}
		s.cells.ReplaceOrInsert(c)
		s.Ballast++
	}
}

func printSum(state io.WriterTo, label uint64) {
	sum := sha256.New()
	size, _ := state.WriteTo(sum) // A hash takes all.
	fmt.Printf("sum %d: %x of %d bytes\n", label, sum.Sum(nil), size)
}

func (s *registers) Snapshot() io.WriterTo {
	cells, head := s.cells.Clone(), s.totals
	head.Cells = uint64(cells.Len())
	return service.WriteFunc(func(w io.Writer) error {
		err := binary.Write(w, binary.BigEndian, head)
		var record []byte
		cells.Ascend(func(c cell) bool {
			record = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(record[:0], c.key), c.value)
			if c.ballast != nil {
				record = append(record, c.ballast[:]...)
			}
			if err == nil {
				_, err = w.Write(record)
			}
			return err == nil
		})
		return err
	})
}

func (s *registers) Restore(r io.Reader) error {
	s.cells = newCells()
	err := binary.Read(r, binary.BigEndian, &s.totals)
	var head [16]byte
	for i := uint64(0); i < s.Cells && err == nil; i++ {
		_, err = io.ReadFull(r, head[:])
		c := cell{key: binary.BigEndian.Uint64(head[:]), value: binary.BigEndian.Uint64(head[8:])}
		if err == nil && c.key >= firstBallast {
			c.ballast = new([ballastBytes]byte)
			_, err = io.ReadFull(r, c.ballast[:])
		}
		s.cells.ReplaceOrInsert(c)
	}
	return err
}
