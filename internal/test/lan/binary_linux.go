package lan

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

const (
	module    = "github.com/understudy-ha/understudy"
	binaryEnv = "UNDERSTUDY_LAN_BINARY"
	sourceEnv = "UNDERSTUDY_LAN_SOURCE"
)

// MainWithBinary is [Main] for tests that call [Binary] or start a [Cluster].
func MainWithBinary(m interface{ Run() int }) {
	os.Exit(WithBinary(m.Run))
}

// WithBinary builds the understudy binary, calls run in a private namespace as
// [Enter] does, and returns the exit code. The build comes first because it may
// have modules to download.
func WithBinary(run func() int) int {
	if os.Getenv(binaryEnv) == "" {
		dir, err := os.MkdirTemp("", "understudy-binary")
		if err == nil {
			defer func() { _ = os.RemoveAll(dir) }()
			err = build(filepath.Join(dir, "understudy"))
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, "build understudy:", err)
			return 1
		}
	}
	if code, outer := Enter(); outer {
		return code
	}
	return run()
}

func build(path string) error {
	list := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module)
	list.Stderr = os.Stderr
	root, err := list.Output()
	if err != nil {
		return err
	}
	cmd := exec.Command("go", "build", "-o", path, "./cmd/understudy")
	cmd.Dir, cmd.Stderr = strings.TrimSpace(string(root)), os.Stderr
	if err := cmd.Run(); err != nil {
		return err
	}
	if err := os.Setenv(sourceEnv, cmd.Dir); err != nil {
		return err
	}
	return os.Setenv(binaryEnv, path)
}

// Binary returns the path of the understudy binary.
func Binary(t T) string {
	t.Helper()
	path := os.Getenv(binaryEnv)
	if path == "" {
		t.Fatalf("call lan.MainWithBinary from TestMain")
	}
	must(t, listSource())
	return path
}

// listSource opens the module's directories. go test caches a pass until
// something that the test opened changes, and knows nothing of the binary.
var listSource = sync.OnceValue(func() error {
	root := os.Getenv(sourceEnv)
	if root == "" {
		return nil
	}
	return filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && path != root && strings.HasPrefix(d.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
})
