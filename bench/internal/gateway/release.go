package gateway

import (
	"fmt"
	"os/exec"
	"path/filepath"
)

// A Release is the programs of one commit. The zero value is this checkout's.
type Release struct {
	Binary string // This is the understudy command.
	// Bench is that commit's benchmark, which has its libraries. It plays the
	// terminal, so the arguments of this package's roles may only grow.
	Bench string
}

// ReleaseIn names the programs that [Release.Build] puts in a directory.
func ReleaseIn(dir string) Release {
	return Release{Binary: filepath.Join(dir, "understudy"), Bench: filepath.Join(dir, "bench")}
}

// Build compiles the programs from a checkout, which it leaves unchanged. Their
// paths must be absolute.
func (r Release) Build(checkout string) error {
	for _, program := range []struct{ path, source string }{{r.Binary, "cmd/understudy"}, {r.Bench, "bench"}} {
		source := filepath.Join(checkout, program.source)
		if out, err := exec.Command("go", "-C", source, "build", "-o", program.path, ".").CombinedOutput(); err != nil {
			return fmt.Errorf("build %s: %w\n%s", source, err, out)
		}
	}
	return nil
}
