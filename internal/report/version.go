package report

import (
	"cmp"
	"runtime/debug"
	"sync"
)

// version is set by the linker in packaged builds.
var version string

// Version returns the release of Understudy in this program.
var Version = sync.OnceValue(func() string {
	const module = "github.com/understudy-ha/understudy"
	found := ""
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module {
				found = m.Version
			}
		}
	}
	return cmp.Or(version, found, "(devel)")
})
