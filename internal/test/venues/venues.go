// Package venues builds stock FIX acceptors, and tests the real binary against them.
//
// Each takes a port, a BeginString, a directory and whether to fill. It keeps its session
// in the directory, and adds each order's ClOrdID and time to the file "orders" there. It
// acknowledges each order and does not deduplicate. It fills a hundred at a time, or all
// that are open when a ClOrdID has "last" in it. It prints "listening" when it is ready.
package venues

import (
	"bytes"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

//go:embed testdata/acceptor.cpp
var cppSource []byte

// An Engine is a stock FIX engine.
type Engine string

// These are the engines.
const (
	Go  Engine = "quickfixgo"
	CPP Engine = "quickfix-c++" // It needs g++ and Debian's libquickfix-dev.
)

// Build makes the engine's acceptor in dir, and returns its path.
func (e Engine) Build(dir string) (string, error) {
	path := filepath.Join(dir, string(e))
	cmd := exec.Command("go", "build", "-o", path, "github.com/understudy-ha/understudy/internal/test/venues/quickfixgo")
	if e == CPP {
		cmd = exec.Command("g++", "-std=c++14", "-O1", "-w", "-o", path, "-x", "c++", "-", "-lquickfix", "-pthread")
		cmd.Stdin = bytes.NewReader(cppSource)
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the %s acceptor: %w: %s", e, err, out)
	}
	return path, nil
}

// An Order is one that an acceptor has run.
type Order struct {
	ID string
	At time.Time
}

// Orders returns those that the acceptor with the given directory has run, in order.
func Orders(dir string) (orders []Order, err error) {
	text, err := os.ReadFile(filepath.Join(dir, "orders"))
	for line := range strings.Lines(string(text)) {
		var id string
		var nanos int64
		if _, err := fmt.Sscan(line, &id, &nanos); err != nil {
			return nil, fmt.Errorf("the acceptor's line %q: %w", line, err)
		}
		orders = append(orders, Order{id, time.Unix(0, nanos)})
	}
	return orders, err
}
