package inproc

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/cli/setup"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

// Installed is Config for an Example that calls config.Load(""), as a user's
// program would. The test cannot be parallel.
func Installed(t testing.TB) *config.Config {
	lan.Require(t)
	path, err := setup.Write(t.TempDir(), setup.Options{Network: "lo", Upstream: "127.0.0.1:6999"})
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("UNDERSTUDY_CONFIG", path)
	cfg, err := config.Load("")
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

// Output calls an Example and returns what it prints.
func Output(t testing.TB, example func()) string {
	file, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	stdout := os.Stdout
	defer func() { os.Stdout = stdout }()
	os.Stdout = file
	example()
	text, err := os.ReadFile(file.Name())
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
