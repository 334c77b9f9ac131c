package layout

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
)

const module = "github.com/understudy-ha/understudy/"

// A listing is what "go list" says of one package.
type listing struct {
	ImportPath    string
	Imports, Deps []string
}

// list returns the module's packages and all that they depend on.
var list = sync.OnceValues(func() (all []listing, err error) {
	cmd := exec.Command("go", "list", "-deps", "-json=ImportPath,Imports,Deps", "./...")
	cmd.Dir = "../../.."
	out, err := cmd.Output()
	for d := json.NewDecoder(bytes.NewReader(out)); err == nil && d.More(); {
		var p listing
		err = d.Decode(&p)
		all = append(all, p)
	}
	return all, err
})

// matches takes a pattern as the go command does, with "./" for this module.
func matches(pattern, importPath string) bool {
	if own, ok := strings.CutPrefix(pattern, "./"); ok {
		pattern = module + own
	}
	root, below := strings.CutSuffix(pattern, "/...")
	return importPath == root || below && strings.HasPrefix(importPath, root+"/")
}

// packages fails on a pattern that matches nothing, so that no rule outlives a move unnoticed.
func packages(t *testing.T, patterns string) (found []listing) {
	t.Helper()
	all, err := list()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	for pattern := range strings.FieldsSeq(patterns) {
		before := len(found)
		for _, p := range all {
			if matches(pattern, p.ImportPath) {
				found = append(found, p)
			}
		}
		if len(found) == before {
			t.Errorf("no package matches %s", pattern)
		}
	}
	return found
}

func forbid(t *testing.T, users, forbidden string, uses func(listing) []string) {
	t.Helper()
	banned := packages(t, forbidden)
	for _, user := range packages(t, users) {
		for _, b := range banned {
			if slices.Contains(uses(user), b.ImportPath) {
				t.Errorf("%s must not use %s", user.ImportPath, b.ImportPath)
			}
		}
	}
}

func compiledIn(p listing) []string { return p.Deps }
func imported(p listing) []string   { return p.Imports }

func TestImportsPointInward(t *testing.T) {
	// The innermost layer comes first.
	layers := []string{
		"./config ./service ./queues ./internal/snapfile ./internal/wire ./internal/seal ./internal/httpgw/envelope ./internal/journal " +
			"./fix ./internal/fixwire ./internal/report ./internal/mono ./internal/container ./internal/share ./internal/textfile",
		"./internal/machine/...",
		"./mcast ./internal/backup ./internal/keyring ./internal/driver/... ./internal/admin",
		"./terminal ./upstream ./internal/httpgw/connector ./internal/httpgw/rawtcp ./internal/httpgw/proxy",
		"./internal/cli/flags ./fix/feed",
		"./node ./arbiter",
		"./internal/cli ./internal/cli/demo ./internal/cli/doctor ./internal/cli/publish ./internal/cli/setup",
		"./cmd/...",
		"./internal/test/...",
	}
	for i, layer := range layers[:len(layers)-1] {
		forbid(t, layer, strings.Join(layers[i+1:], " "), compiledIn)
	}
}

func TestMachinesDoNoIO(t *testing.T) {
	forbid(t, "./internal/machine/... ./queues", "os net net/http syscall sync crypto/rand github.com/rs/zerolog", imported)
}

func TestALibraryCompilesInOnlyWhatItNeeds(t *testing.T) {
	const raft = "go.etcd.io/raft/v3/..."
	forbid(t, "./node ./arbiter", "./internal/cli/demo ./internal/cli/doctor ./internal/httpgw/proxy", compiledIn)
	forbid(t, "./cmd/understudy", "github.com/quickfixgo/...", compiledIn)
	forbid(t, "./arbiter", raft+" ./node ./internal/machine/relay ./internal/httpgw/connector", compiledIn)
	forbid(t, "./terminal ./upstream", raft+" github.com/spf13/cobra github.com/prometheus/...", compiledIn)
}

func TestTheBinaryRunsThePublicPackages(t *testing.T) {
	for _, binary := range packages(t, "./cmd/understudy") {
		for _, library := range packages(t, "./node ./arbiter ./terminal ./upstream") {
			if !slices.Contains(binary.Deps, library.ImportPath) {
				t.Errorf("the binary does not use %s", library.ImportPath)
			}
		}
	}
}
