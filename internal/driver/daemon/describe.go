package daemon

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// These bound a status, however many terminals there are.
const (
	maxFleets     = 8
	maxFleetNames = 16
)

// describe adds the process's keys, and on a node those of the others that it hears.
func (s *service) describe(status *report.Member) {
	status.Uptime = time.Since(s.started).Seconds()
	status.Keys = report.Keys{Data: fingerprints(s.loop.DataKeys()), Control: fingerprints(s.loop.ControlKeys())}
	s.hook.Describe(status)
	if status.Node == nil {
		return
	}
	type kind struct {
		version string
		keys    wire.Keyring
	}
	names := map[kind][]string{}
	for _, p := range s.presence.Others() {
		if k := (kind{p.Version, p.Data}); p.Party == wire.PartyUpstream {
			status.UpstreamProcess = report.Process{Version: p.Version, Keys: fingerprints(p.Data)}
		} else {
			names[k] = append(names[k], p.Name)
		}
	}
	var fleets []report.Fleet
	for k, list := range names {
		slices.Sort(list)
		list = slices.Compact(list)
		fleets = append(fleets, report.Fleet{Version: k.version, Keys: fingerprints(k.keys), Count: len(list), Names: list[:min(len(list), maxFleetNames)]})
	}
	// Those whose keys differ from ours are the ones that must not be left out.
	alike := func(f report.Fleet) int {
		if f.Keys == status.Keys.Data {
			return 1
		}
		return 0
	}
	slices.SortFunc(fleets, func(a, b report.Fleet) int {
		return cmp.Or(alike(a)-alike(b), cmp.Compare(a.Version, b.Version), slices.Compare(a.Names, b.Names))
	})
	status.Fleets = fleets[:min(len(fleets), maxFleets)]
}

func fingerprints(k wire.Keyring) report.Keyring {
	text := func(id wire.KeyID) string {
		if id == 0 {
			return ""
		}
		return fmt.Sprintf("%08x", id)
	}
	return report.Keyring{Current: text(k.Current), Next: text(k.Next), Previous: text(k.Previous)}
}

// A tracer is a part that remembers requests.
type tracer interface {
	find(report.Query) []report.Sighting
}

func (s *service) trace(q *report.Query) ([]report.Sighting, error) {
	t, ok := s.part.(tracer)
	if !ok || q == nil {
		return nil, unknownCommand(admin.OpTrace)
	}
	return t.find(*q), nil
}
