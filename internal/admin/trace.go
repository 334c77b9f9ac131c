package admin

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/wiretap"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
)

var errNoDataKey = errors.New("not asked: that needs the data key")

// A Witness is one process's account of a request.
type Witness struct {
	Name      string            `json:"name"`
	Error     string            `json:"error,omitempty"` // It says why the process gave no answer.
	Sightings []report.Sighting `json:"sightings"`
}

// Trace asks each node, and then the upstream, what it remembers of a request. The
// answers number it as its terminal and its handler do. So does q, unless onWire is set.
//
// The two differ in a named stream, which starts with a claim and continues its name's
// count. Processes go by the wire, since one that missed the claim knows no better.
func (c *Client) Trace(ctx context.Context, q report.Query, onWire bool) []Witness {
	witnesses := c.askAll(ctx, q)
	firsts := map[wire.StreamID]uint64{}
	for _, w := range witnesses {
		for _, s := range w.Sightings {
			firsts[s.Stream] = max(firsts[s.Stream], s.First)
		}
	}
	if first := firsts[q.Stream]; first > 0 && !onWire {
		q.Seq = max(q.Seq+1, first) - first + claimSeq // One from before this stream finds the claim.
		witnesses = c.askAll(ctx, q)
	}
	for i := range witnesses {
		witnesses[i].renumber(firsts, len(q.Key) > 0)
	}
	return witnesses
}

// claimSeq is the number on the wire of a named stream's claim.
const claimSeq = 1

// renumber converts from the wire's numbers, and drops what tells of no request.
func (w *Witness) renumber(firsts map[wire.StreamID]uint64, byKey bool) {
	w.Sightings = slices.DeleteFunc(w.Sightings, func(s report.Sighting) bool {
		return len(s.Steps) == 0 && !byKey || firsts[s.Stream] > 0 && s.Seq <= claimSeq
	})
	for i := range w.Sightings {
		s := &w.Sightings[i]
		s.First = firsts[s.Stream]
		if s.First > 0 {
			s.Seq = uint64(wire.NamedNumber(wire.Seq(s.First), wire.Seq(s.Seq)))
		}
	}
}

func (c *Client) askAll(ctx context.Context, q report.Query) []Witness {
	cfg := c.loop.Env.Config
	nodes, _ := c.nodeNames(ctx) // If none answers, each witness says so.
	witnesses := make([]Witness, len(nodes))
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var wg sync.WaitGroup
	for i, name := range nodes {
		wg.Go(func() {
			reply, err := c.Ask(asking, name, Request{Op: OpTrace, Query: &q})
			witnesses[i] = newWitness("node "+name, reply.Sightings, err)
		})
	}
	wg.Wait()
	if !cfg.Upstream.IsProcess() {
		return witnesses
	}
	// The upstream keeps no keys, so the nodes' answers say which requests to ask about.
	var requests []report.Query
	if len(q.Key) == 0 {
		requests = append(requests, q)
	}
	for _, w := range witnesses {
		for _, s := range w.Sightings {
			requests = append(requests, report.Query{Stream: s.Stream, Seq: s.Seq})
		}
	}
	found, err := traceUpstream(ctx, cfg, requests)
	return slices.Concat(witnesses, []Witness{newWitness("upstream", found, err)})
}

func newWitness(name string, found []report.Sighting, err error) Witness {
	w := Witness{Name: name, Sightings: append([]report.Sighting{}, found...)}
	if err != nil {
		w.Error = err.Error()
	}
	return w
}

// traceUpstream uses the data key, the only one that the upstream has.
func traceUpstream(ctx context.Context, cfg *config.Config, requests []report.Query) (found []report.Sighting, err error) {
	keys, err := wiretap.HeldKeys(cfg)
	if err != nil {
		return nil, err
	}
	if keys.Data.Send == (seal.Key{}) {
		return nil, errNoDataKey
	}
	tap, err := wiretap.Open(cfg, keys, []wire.Audience{wire.Confirms})
	if err != nil {
		return nil, err
	}
	defer tap.Close()
	type request struct {
		stream wire.StreamID
		seq    uint64
	}
	open := map[request][]byte{}
	for _, q := range requests {
		open[request{q.Stream, q.Seq}], err = json.Marshal(q)
		if err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	for len(open) > 0 {
		if ctx.Err() != nil {
			return found, ErrNoAnswer
		}
		for _, question := range open {
			tap.Out.Add(wire.Route{Audience: wire.Forwards}, wire.KindTrace, question)
		}
		if err := tap.Flush(); err != nil {
			return found, err
		}
		tap.Listen(ctx, askEvery, func(h *wiretap.Heard) {
			for kind, body, ok := h.Records.Next(); ok && h.Answers; kind, body, ok = h.Records.Next() {
				var s report.Sighting
				if kind != wire.KindTraced || json.Unmarshal(body, &s) != nil || open[request{s.Stream, s.Seq}] == nil {
					continue
				}
				delete(open, request{s.Stream, s.Seq})
				if len(s.Steps) > 0 || s.First > 0 {
					found = append(found, s)
				}
			}
		})
	}
	return found, nil
}
