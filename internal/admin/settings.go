package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/report"
)

// Set writes a setting through the member via or, if that is empty, the first
// that answers and hears a majority. A nil error means that a majority has stored it.
func (c *Client) Set(ctx context.Context, via, key, value string) error {
	if err := settings.Check(key, value); err != nil {
		return err
	}
	return c.write(ctx, via, Request{Op: OpSet, Setting: key, Value: value})
}

// Delete is Set for removing a setting.
func (c *Client) Delete(ctx context.Context, via, key string) error {
	if err := settings.CheckKey(key); err != nil {
		return err
	}
	return c.write(ctx, via, Request{Op: OpDelete, Setting: key})
}

// write first finds a member that answers, so that with none it can say that
// nothing has changed.
func (c *Client) write(ctx context.Context, via string, request Request) error {
	answers, err := c.gather(ctx, via, func(ctx context.Context, name string) (Reply, error) {
		return c.askOnce(ctx, name, Request{Op: OpGet})
	}, func(answers []answer, _ int) bool { return !answers[len(answers)-1].Unfit })
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, settings.DefaultLifetime+stragglers)
	defer cancel()
	_, err = c.Ask(ctx, answers[len(answers)-1].from, request)
	if errors.Is(err, ErrNoAnswer) {
		return fmt.Errorf("%w (%w)", settings.ErrNotConfirmed, err)
	}
	return err
}

// Get returns a setting's value as the member via has it or, if that is empty,
// the newest among a majority, which reflects every confirmed write. With no
// majority it makes do with those that answer.
func (c *Client) Get(ctx context.Context, via, key string) (value string, ok bool, err error) {
	if err := settings.CheckKey(key); err != nil {
		return "", false, err
	}
	items, err := c.read(ctx, via, Request{Op: OpGet, Setting: key})
	if len(items) == 0 {
		return "", false, err
	}
	return items[0].Value, !items[0].Deleted, nil
}

// List is Get for all keys, deleted and staged ones included, in order.
func (c *Client) List(ctx context.Context, via string) ([]settings.Item, error) {
	return c.read(ctx, via, Request{Op: OpList})
}

func (c *Client) read(ctx context.Context, via string, request Request) ([]settings.Item, error) {
	answers, err := c.gather(ctx, via, func(ctx context.Context, name string) (all Reply, err error) {
		for request := request; ; {
			page, err := c.askOnce(ctx, name, request)
			all.Items, request.From = append(all.Items, page.Items...), page.Next
			if err != nil || page.Next == 0 {
				return all, err
			}
		}
	}, func(answers []answer, asked int) bool { return 2*len(answers) > asked })
	var items []settings.Item
	for _, a := range answers {
		items = append(items, a.Items...)
	}
	return merge(items), err
}

// merge keeps each key's newest live or deleted version, and the staged ones above it.
func merge(items []settings.Item) (merged []settings.Item) {
	settings.Sort(items)
	first := 0 // The present key starts here in merged.
	for i, item := range items {
		same := i > 0 && item.Key == items[i-1].Key
		if !same {
			first = len(merged)
		}
		if item.State != settings.Staged {
			merged = append(merged[:first], item)
		} else if !same || item.Stamp != items[i-1].Stamp {
			merged = append(merged, item)
		}
	}
	return merged
}

func (c *Client) askOnce(ctx context.Context, name string, request Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return c.Ask(ctx, name, request)
}

type answer struct {
	Reply
	from string
	err  error
}

// gather asks the member via, or all if it is empty, until it has enough answers
// or the rest are too late. It returns at least one, or an error.
func (c *Client) gather(ctx context.Context, via string, ask func(context.Context, string) (Reply, error),
	enough func(answers []answer, asked int) bool) (answers []answer, err error) {
	names, err := c.mode.names(ctx)
	if err != nil {
		return nil, err
	}
	if via != "" {
		if !slices.Contains(names, via) {
			return nil, c.noSuch("member", via, names)
		}
		names = []string{via}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	start, results := time.Now(), make(chan answer, len(names))
	for _, name := range names {
		go func() {
			reply, err := ask(ctx, name)
			results <- answer{reply, name, err}
		}()
	}
	for range names {
		a := <-results
		err = a.err
		if err != nil {
			continue
		}
		answers = append(answers, a)
		if enough(answers, len(names)) {
			break
		}
		patience := stragglers + time.Since(start) // A long listing is long for all.
		defer time.AfterFunc(patience, cancel).Stop()
	}
	switch {
	case len(answers) > 0:
		return answers, nil
	case via == "" && errors.Is(err, ErrNoAnswer):
		return nil, c.noAnswer("any member")
	}
	return nil, err
}

// judgeSettings picks the settings that stand for the cluster's, and adds their problems.
func judgeSettings(c *report.Cluster, primary *report.Member) {
	found := false
	for _, members := range [][]report.Member{c.Nodes, c.Arbiters} {
		for i := range members {
			m := &members[i]
			if m.Settings == nil {
				continue
			}
			if !found || m == primary {
				c.Settings, found = *m.Settings, true
			}
			m.Settings.Changes = nil
			if m.Settings.Error != "" {
				c.Problems = append(c.Problems, fmt.Sprintf("%s cannot store settings: %s", m.Name, m.Settings.Error))
			}
		}
	}
	if s := c.Settings; s.Halted {
		c.Problems = append(c.Problems, settings.Explain(settings.HaltText, s.HaltReason))
	}
}
