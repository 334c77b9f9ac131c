// Package rig runs a contender's processes on a LAN and measures them from outside.
package rig

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/test/lan"
)

const (
	roleArg = "role"
	ready   = "ready to serve"
	// Patience bounds every wait for something that should be quick.
	Patience = 30 * time.Second
)

var roles = map[string]func(args []byte) error{}

// A Role is a part that this program plays as a process of its own, given an A.
type Role[A any] struct {
	name    string
	program string // It is empty for this program.
}

// NewRole registers a role. Call it from a package-level declaration.
func NewRole[A any](name string, play func(A) error) Role[A] {
	roles[name] = func(text []byte) error {
		var args A
		// A later commit may use this one as its baseline, and ask for what it cannot do.
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&args); err != nil {
			return err
		}
		return play(args)
	}
	return Role[A]{name: name}
}

// In returns the role as another commit's benchmark plays it, or as this one does
// if program is empty.
func (r Role[A]) In(program string) Role[A] {
	r.program = program
	return r
}

// Command returns the command line that plays the role.
func (r Role[A]) Command(t lan.T, args A) []string {
	self, err := os.Executable()
	Must(t, err)
	text, err := json.Marshal(args)
	Must(t, err)
	return []string{cmp.Or(r.program, self), roleArg, r.name, string(text)}
}

// Start plays the role on a host, and waits until it calls [Ready].
func (r Role[A]) Start(t lan.T, h *lan.Host, args A) *lan.Process {
	command := r.Command(t, args)
	p := h.Start(command[0], command[1:]...)
	p.Await(ready, Patience)
	return p
}

// Ready tells [Role.Start] that this process serves.
func Ready() { fmt.Println(ready) }

// PlayRole does not return if this process was started to play a role.
func PlayRole() {
	if len(os.Args) < 4 || os.Args[1] != roleArg || roles[os.Args[2]] == nil {
		return
	}
	play, args := roles[os.Args[2]], []byte(os.Args[3])
	os.Args = slices.Delete(os.Args, 1, 4) // Any more are the role's own flags.
	if err := play(args); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// ShareCores tunes a rival's process for a machine that it shares with the
// others: threads that only compete for the same cores cost more than they bring.
func ShareCores() { runtime.GOMAXPROCS(max(1, runtime.NumCPU()/2)) }

// Must fails the trial on an error.
func Must(t lan.T, err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}
