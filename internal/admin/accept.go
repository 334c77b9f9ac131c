package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/report"
)

// Accept gives the operator's word to each node that reports lost state, and
// returns the causes that they have accepted.
func (c *Client) Accept(ctx context.Context) (accepted []string, _ error) {
	answers, err := c.survey(ctx, nil)
	if err != nil {
		return nil, err
	}
	accepted, answers, err = c.acceptJournal(ctx, answers)
	if err != nil {
		return accepted, err
	}
	for _, name := range slices.Sorted(maps.Keys(answers)) {
		m := answers[name]
		if m.Node == nil || len(m.LostState) == 0 {
			continue
		}
		if err := c.acceptAt(ctx, name); err != nil {
			return accepted, fmt.Errorf("%s has not confirmed it; see `status`: %w", name, err)
		}
		accepted = appendNew(accepted, m.LostState...)
	}
	return accepted, nil
}

// acceptAt repeats the command while the node is busy making it durable.
func (c *Client) acceptAt(ctx context.Context, node string) error {
	end := time.Now().Add(changeTimeout)
	for {
		_, err := c.askOnce(ctx, node, Request{Op: OpAccept})
		if !errors.Is(err, ErrBusy) || time.Now().After(end) {
			return err
		}
		time.Sleep(askEvery)
	}
}

func judgeLostState(c *report.Cluster) {
	for _, n := range c.Nodes {
		for _, cause := range n.LostState {
			c.Problems = appendNew(c.Problems, cause+": put the state back, or use `accept`")
		}
	}
}

// appendNew adds the texts that the list lacks, since several nodes may report one cause.
func appendNew(list []string, texts ...string) []string {
	for _, text := range texts {
		if !slices.Contains(list, text) {
			list = append(list, text)
		}
	}
	return list
}
