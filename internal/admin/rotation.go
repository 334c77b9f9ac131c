package admin

import (
	"cmp"
	"fmt"

	"github.com/understudy-ha/understudy/internal/report"
)

// A holder is one or more processes that have the same keys, or none if unheard.
type holder struct {
	names []string
	keys  report.Keyring
	// An issued key takes no part in the steps. It is issued again before the last.
	issued bool
}

// sumKeys moves what the nodes know of terminals and the upstream to the cluster,
// and works out the rotations under way.
func sumKeys(c *report.Cluster) {
	var data, control []holder
	var witness *report.Member
	for i := range c.Nodes {
		n := &c.Nodes[i]
		name := []string{"node " + n.Name}
		data, control = append(data, holder{names: name, keys: n.Keys.Data}), append(control, holder{names: name, keys: n.Keys.Control})
		// One that has only just started has not heard from all.
		if n.Up && (witness == nil || cmp.Or(cmp.Compare(fleetSize(n), fleetSize(witness)), cmp.Compare(n.Uptime, witness.Uptime)) > 0) {
			witness = n
		}
		c.Upstream.Process = cmp.Or(c.Upstream.Process, n.UpstreamProcess)
	}
	for _, a := range c.Arbiters {
		control = append(control, holder{names: []string{"arbiter " + a.Name}, keys: a.Keys.Control})
	}
	c.Terminals = []report.Fleet{}
	if witness != nil {
		c.Terminals = append(c.Terminals, witness.Fleets...)
	}
	if c.Upstream.Process != (report.Process{}) || !c.Upstream.Up {
		data = append(data, holder{names: []string{"upstream"}, keys: c.Upstream.Keys})
	}
	for _, f := range c.Terminals {
		h := holder{keys: f.Keys, issued: f.Issued}
		for _, name := range f.Names {
			h.names = append(h.names, "terminal "+name)
		}
		if more := f.Count - len(f.Names); more > 0 {
			h.names = append(h.names, fmt.Sprintf("%d more terminals", more))
		}
		data = append(data, h)
	}
	for _, n := range c.Nodes {
		n.Fleets, n.UpstreamProcess = nil, report.Process{}
	}
	c.Rotations = append(append([]report.Rotation{}, rotation("data", data)...), rotation("control", control)...)
}

func fleetSize(n *report.Member) (size int) {
	for _, f := range n.Fleets {
		size += f.Count
	}
	return size
}

// rotation returns the key's rotation, or nothing if none is under way.
func rotation(key string, holders []holder) []report.Rotation {
	r := report.Rotation{Key: key, LackingNew: []string{}, SendingOld: []string{}, AcceptingOld: []string{}, Unheard: []string{},
		ToReissue: []string{}}
	for _, h := range holders {
		switch k := h.keys; {
		case r.New != "":
		case k.Next != "":
			r.Old, r.New = k.Current, k.Next
		case k.Previous != "":
			r.Old, r.New = k.Previous, k.Current
		}
	}
	if r.New == "" {
		return nil
	}
	switched := false
	for _, h := range holders {
		k := h.keys
		if k.Current == "" {
			r.Unheard = append(r.Unheard, h.names...)
			continue
		}
		if h.issued {
			if k.Current != r.New {
				r.ToReissue = append(r.ToReissue, h.names...)
			}
			continue
		}
		if k.Current != r.New && k.Next != r.New {
			r.LackingNew = append(r.LackingNew, h.names...)
		}
		if k.Current != r.New {
			r.SendingOld = append(r.SendingOld, h.names...)
		}
		if k.Current == r.Old || k.Previous == r.Old {
			r.AcceptingOld = append(r.AcceptingOld, h.names...)
		}
		switched = switched || k.Current == r.New
	}
	switch {
	case len(r.Unheard)+len(r.LackingNew) > 0:
	case !switched:
		r.Next = "use"
	case len(r.SendingOld)+len(r.ToReissue) == 0:
		r.Next = "retire"
	}
	return []report.Rotation{r}
}
