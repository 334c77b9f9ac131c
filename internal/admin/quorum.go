package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
)

// ErrBusy is a refusal that passes by itself.
var ErrBusy = errors.New("another change of members, or of the primary, is under way")

// changeTimeout allows for an election, and for an earlier change to end.
const changeTimeout = 5 * time.Second

// rosterOf returns the members according to the node that should know best, or nil
// if none is a member.
func rosterOf(answers map[string]report.Member) []report.RosterEntry {
	var best report.Quorum
	for _, m := range answers {
		if m.Node != nil && m.Quorum != nil && m.Quorum.Standing != report.Outsider && m.Quorum.Applied > best.Applied && !removed(maps.Values(answers), m.Quorum.ID) {
			best = *m.Quorum
		}
	}
	return best.Members
}

// removed reports whether any of the nodes knows that an id has lost its membership.
func removed(nodes iter.Seq[report.Member], id uint64) bool {
	for m := range nodes {
		if m.Node != nil && m.Quorum != nil && slices.Contains(m.Quorum.Removed, id) {
			return true
		}
	}
	return false
}

// reach makes the client ask at these members' addresses too.
func (c *Client) reach(members []report.RosterEntry) {
	c.loop.Lock()
	defer c.loop.Unlock()
	for _, s := range members {
		if roster := c.loop.Env.Roster; !slices.Contains(*roster, s.Address) {
			*roster = append(slices.Clip(*roster), s.Address)
		}
	}
}

func hasPrimary(answers map[string]report.Member) bool { return primaryOf(answers) != nil }

func primaryOf(answers map[string]report.Member) (primary *report.Member) {
	for _, m := range answers {
		if m.Role == report.Primary && (primary == nil || m.Epoch > primary.Epoch) {
			primary = &m
		}
	}
	return primary
}

// Members returns a quorum's members.
func (c *Client) Members(ctx context.Context) ([]report.RosterEntry, error) {
	if c.mode.noChange != nil {
		return nil, c.mode.noChange
	}
	answers, err := c.survey(ctx, nil)
	members := rosterOf(answers)
	if err == nil && len(members) == 0 {
		err = errors.New("no node that answers is a member: a new quorum is founded once every node in the file runs")
	}
	for i, s := range members {
		if m, ok := answers[s.Name]; ok && s.Standing == report.Voter && m.Quorum.Standing == report.Recovering {
			members[i].Standing = report.Recovering
		}
	}
	return members, err
}

// AddMember invites a node to a quorum, and waits until that is committed.
func (c *Client) AddMember(ctx context.Context, n config.Node) error {
	return c.change(ctx, Request{Op: OpAddMember, Node: n.Name, Address: n.Address.String()})
}

// RemoveMember takes a node off the roster, and waits until that is committed.
func (c *Client) RemoveMember(ctx context.Context, name string) error {
	return c.change(ctx, Request{Op: OpRemoveMember, Node: name})
}

// Recover makes a new quorum of the named node's log, and waits until that node is primary.
func (c *Client) Recover(ctx context.Context, name string) error {
	if c.mode.noChange != nil {
		return c.mode.noChange
	}
	taken := false
	for end := time.Now().Add(changeTimeout); time.Now().Before(end) && ctx.Err() == nil; time.Sleep(askEvery) {
		answers, err := c.survey(ctx, hasPrimary)
		_, answered := answers[name]
		switch primary := primaryOf(answers); {
		case taken && primary != nil && primary.Name == name:
			return nil
		case taken:
		case err != nil:
			return err
		case primary != nil:
			return fmt.Errorf("%s is primary, so there is nothing to recover: use `member remove` and `member add`", primary.Name)
		case !answered:
			return fmt.Errorf("no node named %s answers: start it on the state that it has kept", name)
		default:
			_, err = c.askOnce(ctx, name, Request{Op: OpRecover})
			taken = err == nil || errors.Is(err, ErrNoAnswer)
			if !taken && !errors.Is(err, ErrBusy) {
				return err
			}
		}
	}
	if taken {
		return errors.New("not confirmed: the recovery may still take effect; see `status`")
	}
	return cmp.Or(context.Cause(ctx), ErrBusy)
}

func (c *Client) change(ctx context.Context, request Request) error {
	if c.mode.noChange != nil {
		return c.mode.noChange
	}
	taken, why := false, ErrBusy
	for end := time.Now().Add(changeTimeout); time.Now().Before(end) && ctx.Err() == nil; time.Sleep(askEvery) {
		answers, err := c.survey(ctx, hasPrimary)
		switch primary := primaryOf(answers); {
		case err != nil && !taken:
			return err
		case primary == nil:
			why = errors.New("no node is primary: a change of members needs a majority of the voters; if that is lost for good, use `member recover`")
		case taken:
			listed := slices.ContainsFunc(primary.Quorum.Members, func(s report.RosterEntry) bool { return s.Name == request.Node })
			if listed == (request.Op == OpAddMember) {
				return nil
			}
		default:
			_, err = c.askOnce(ctx, primary.Name, request)
			taken = err == nil || errors.Is(err, ErrNoAnswer)
			if !taken && !errors.Is(err, ErrBusy) {
				return err
			}
		}
	}
	if taken {
		return errors.New("not confirmed: the change may still take effect; see `member list`")
	}
	return cmp.Or(context.Cause(ctx), why)
}

// judgeVote returns what keeps a quorum's node that answers from voting, if anything.
func judgeVote(c *report.Cluster, n *report.Member) string {
	members := c.Members
	i := slices.IndexFunc(members, func(s report.RosterEntry) bool { return s.Name == n.Name })
	switch {
	case n.Node == nil || n.Quorum == nil:
	case removed(slices.Values(c.Nodes), n.Quorum.ID) && (i < 0 || members[i].ID != n.Quorum.ID):
		return fmt.Sprintf("node %s has the state of a member that was removed: stop it, and empty its state directory before it joins again", n.Name)
	case i < 0 && len(n.LostState) > 0:
		return fmt.Sprintf("node %s does not help to found a quorum", n.Name)
	case i < 0:
		return fmt.Sprintf("node %s waits for every node in the file, to found the quorum", n.Name)
	case members[i].Standing != report.Invited && members[i].ID != n.Quorum.ID:
		return fmt.Sprintf("node %s has lost its state: %s", n.Name, cureForLostState(c, n))
	case n.Quorum.Standing == report.Recovering:
		return fmt.Sprintf("node %s is recovering from a crash: until it has caught up, its vote counts only if every voter is up", n.Name)
	case members[i].Standing != report.Voter || n.Quorum.Standing != report.Voter:
		return fmt.Sprintf("node %s is catching up, and does not vote yet", n.Name)
	}
	return ""
}

// cureForLostState knows that only a primary can change the members.
func cureForLostState(c *report.Cluster, lost *report.Member) string {
	best := lost
	for i, n := range c.Nodes {
		switch {
		case !n.Up || n.Node == nil || n.Quorum == nil:
		case n.Role == report.Primary:
			return "use `member remove`, then `member add`"
		case n.Quorum.Applied > best.Quorum.Applied:
			best = &c.Nodes[i]
		}
	}
	return fmt.Sprintf("bring the other voters back, or if too many are lost for good, use `member recover %s`", best.Name)
}

func judgeQuorum(c *report.Cluster, primary *report.Member) {
	switch len(c.Members) {
	case 1:
		c.Problems = append(c.Problems, "a quorum of one has no spare: use `member add` twice")
	case 2:
		c.Problems = append(c.Problems, "a quorum of two survives no failure: use `member add`")
	}
	if primary != nil && primary.Quorum != nil {
		judgeBacklog(c, primary.Quorum)
	}
	for _, n := range c.Nodes {
		if n.Node != nil && n.Quorum != nil && n.Quorum.Stray != "" {
			c.Problems = appendNew(c.Problems, fmt.Sprintf("a node at %s still runs the quorum that this one replaced: stop it", n.Quorum.Stray))
		}
	}
}
