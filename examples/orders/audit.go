package main

import (
	"fmt"
	"os"
	"strings"
)

// A step is something that happens to an order.
type step string

const (
	accepted     step = "accepted"
	filled       step = "filled"
	cancelled    step = "cancelled"
	disconnected step = "cancelled-on-disconnect"
)

var steps = []step{accepted, filled, cancelled, disconnected}

type entry struct {
	step step
	id   int
}

// A book counts how often one party saw each thing happen.
type book map[entry]int

func readLedger(path string) (book, error) {
	text, err := os.ReadFile(path)
	b := book{}
	for line := range strings.Lines(string(text)) {
		var e entry
		if _, err := fmt.Sscan(line, &e.step, &e.id); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		b[e]++
	}
	return b, err
}

// A tally compares two books on one step.
type tally struct {
	agreed  int
	lost    int // Only one side has it.
	doubled int // One side has it more than once.
}

func compare(desk, exchange book, s step) (t tally) {
	seen := map[entry]bool{}
	for _, b := range []book{desk, exchange} {
		for e := range b {
			switch {
			case e.step != s || seen[e]:
			case desk[e] > 1 || exchange[e] > 1:
				t.doubled++
			case desk[e] != exchange[e]:
				t.lost++
			default:
				t.agreed++
			}
			seen[e] = true
		}
	}
	return t
}
