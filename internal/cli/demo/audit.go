package demo

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
)

// An audit is what is wrong with lines that should be the numbers from 1, in order.
type audit struct{ lost, duplicated, reordered, damaged int }

func (a audit) clean() bool { return a == audit{} }

func (a audit) String() string {
	return fmt.Sprintf("lost %d, duplicated %d, reordered %d, damaged %d", a.lost, a.duplicated, a.reordered, a.damaged)
}

// auditLines checks for count numbers, each padded with zeros to size bytes.
func auditLines(r io.Reader, count, size int) (audit, error) {
	a := audit{lost: count}
	seen := make([]bool, count+1)
	highest := 0
	lines := bufio.NewScanner(r)
	for lines.Scan() {
		n, err := strconv.Atoi(lines.Text())
		switch {
		case err != nil || n < 1 || n > count || len(lines.Bytes()) != size:
			a.damaged++
		case seen[n]:
			a.duplicated++
		default:
			seen[n] = true
			a.lost--
			if n < highest {
				a.reordered++
			}
			highest = max(highest, n)
		}
	}
	return a, lines.Err()
}
