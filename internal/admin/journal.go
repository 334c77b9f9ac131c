package admin

import (
	"context"
	"errors"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/report"
)

// acceptJournal makes the members forget the journals that the upstream has lost, and
// waits until the nodes have accepted what it has now. It returns the causes that it
// has accepted, and the members' statuses after that.
func (c *Client) acceptJournal(ctx context.Context, answers map[string]report.Member) (accepted []string, _ map[string]report.Member, _ error) {
	var lost []string
	for _, m := range answers {
		if j := journalOf(&m); j != nil && j.State == report.JournalReplaced {
			lost, accepted = appendNew(lost, j.Lost...), appendNew(accepted, j.Cause())
		}
	}
	if len(lost) == 0 {
		return nil, answers, nil
	}
	for _, id := range lost {
		if err := c.Delete(ctx, "", settings.JournalKey(id)); err != nil {
			return nil, nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout+3*settings.DefaultLifetime)
	defer cancel()
	for ctx.Err() == nil {
		answers, err := c.survey(ctx, nil)
		time.Sleep(2 * c.loop.Env.Config.Failover.Beat) // The upstream hears of a verdict with the next probe.
		if err == nil && journalAccepted(answers) {
			return accepted, answers, nil
		}
	}
	return accepted, nil, errors.New("the lost journal is forgotten, but the nodes have not accepted the new one yet; see `status`")
}

func journalAccepted(answers map[string]report.Member) bool {
	for _, m := range answers {
		if j := journalOf(&m); j != nil && j.State != report.JournalAccepted {
			return false
		}
	}
	return true
}

func journalOf(m *report.Member) *report.Journal {
	if m == nil || m.Node == nil {
		return nil
	}
	return m.Journal
}

// judgeJournal adds the primary's view of the upstream's journal. One that was
// replaced is among the nodes' lost state.
func judgeJournal(c *report.Cluster, primary *report.Member) {
	c.Upstream.Journal = journalOf(primary)
	if j := c.Upstream.Journal; j != nil && j.State == report.JournalUnrecorded {
		c.Problems = append(c.Problems, "named streams and idempotency keys wait until a majority of the members has stored the id of the upstream's new journal")
	}
}
