package admin

import (
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
)

// A sharedKey is a part of the file that should be the same on every member.
type sharedKey struct {
	name  string
	value string
	// nodesOnly marks a key that an arbiter does not act on.
	nodesOnly bool
	// harm is what any difference does. With none, a difference is only named.
	harm string
}

const (
	beatKey    = "failover.beat"
	missesKey  = "failover.primary_misses"
	otherGroup = "the nodes do not hear the same traffic"
)

func sharedKeys(c *config.Config) []sharedKey {
	return []sharedKey{
		{"upstream", fmt.Sprint(c.Upstream), true, "the nodes would send requests to different places"},
		{"upstream.stream_timeout", fmt.Sprint(c.Upstream.StreamTimeout), true, ""},
		{"fix", fixRules(&c.FIX), true, "the nodes would judge orders and feeds differently"},
		{"connector.deduplicates", fmt.Sprint(c.Connector.Deduplicates), true,
			"one node may repeat a request that the other's file says must not be repeated"},
		{"network.request_group", fmt.Sprint(c.Network.RequestGroup), true, otherGroup},
		{"network.confirm_group", fmt.Sprint(c.Network.ConfirmGroup), true, otherGroup},
		{"network.response_group", fmt.Sprint(c.Network.ResponseGroup), true, "terminals listen to only one of them"},
		{"network.mtu", fmt.Sprint(c.Network.MTU), false, ""},
		{beatKey, fmt.Sprint(c.Failover.Beat), false, ""},
		{missesKey, fmt.Sprint(c.Failover.PrimaryMisses), false, ""},
		{"failover.backup_misses", fmt.Sprint(c.Failover.BackupMisses), false, ""},
		{"failover.grant_validity", fmt.Sprint(c.Failover.GrantValidity), false, ""},
		{"limits.streams", fmt.Sprint(c.Limits.Streams), true, ""},
		{"limits.queue_bytes", fmt.Sprint(c.Limits.QueueBytes), true, ""},
		{"limits.idempotency_bytes", fmt.Sprint(c.Limits.IdempotencyBytes), true, ""},
		{"quorum.ack", fmt.Sprint(c.Quorum.Ack), true, "an accepted request may be on fewer disks than the stricter file promises"},
		{"quorum.backlog_bytes", fmt.Sprint(c.Quorum.BacklogBytes), true, ""},
		{"node", pairOrder(c), true, "both nodes may take the same epoch"},
		{"arbiter", arbiterWeights(c), false, ""},
	}
}

// pairOrder is empty in a quorum, whose members are in its log.
func pairOrder(c *config.Config) string {
	if c.IsQuorum() {
		return ""
	}
	return c.Nodes[0].Name + " then " + c.Nodes[1].Name
}

func arbiterWeights(c *config.Config) string {
	var list []string
	for _, a := range c.Arbiters {
		list = append(list, fmt.Sprintf("%s=%d", a.Name, a.Weight))
	}
	slices.Sort(list)
	return strings.Join(list, " ")
}

// SharedKeys returns the values that the members compare. None is a secret.
func SharedKeys(cfg *config.Config) map[string]string {
	values := map[string]string{}
	for _, key := range sharedKeys(cfg) {
		values[key.name] = key.value
	}
	return values
}

// judgeFiles names each difference, and takes the files out of the members' statuses.
func judgeFiles(cfg *config.Config, c *report.Cluster) {
	members := slices.Concat(c.Nodes, c.Arbiters)
	c.Differences = []report.Difference{}
	for _, key := range sharedKeys(cfg) {
		d := report.Difference{Key: key.name, Values: map[string]string{}, Harm: key.harm}
		for _, m := range members {
			// A member of another release may not know the key.
			if value, ok := m.File[key.name]; ok && (m.Node != nil || !key.nodesOnly) {
				d.Values[m.Name] = value
			}
		}
		if len(slices.Compact(slices.Sorted(maps.Values(d.Values)))) < 2 {
			continue
		}
		if key.name == beatKey {
			d.Harm = beatHarm(members)
		}
		c.Differences = append(c.Differences, d)
		if d.Harm != "" {
			addProblem(c, "the files differ in %s, so %s", DescribeDifference(d), d.Harm)
		}
	}
	for _, list := range [][]report.Member{c.Nodes, c.Arbiters} {
		for i := range list {
			list[i].File = nil
		}
	}
}

// beatHarm finds a member that would give a node up for one lost heartbeat.
func beatHarm(members []report.Member) string {
	for _, listener := range members {
		// A member that has not answered has no values, and is passed over.
		beat, _ := time.ParseDuration(listener.File[beatKey])
		misses, _ := strconv.Atoi(listener.File[missesKey])
		for _, n := range members {
			slower, _ := time.ParseDuration(n.File[beatKey])
			if n.Node != nil && beat > 0 && slower > beat && 2*slower > beat*time.Duration(misses) {
				return fmt.Sprintf("%s may take %s for dead between its heartbeats", listener.Name, n.Name)
			}
		}
	}
	return ""
}

// DescribeDifference returns the key, and each member's value.
func DescribeDifference(d report.Difference) string {
	var values []string
	for _, name := range slices.Sorted(maps.Keys(d.Values)) {
		values = append(values, name+" has "+d.Values[name])
	}
	return fmt.Sprintf("%s (%s)", d.Key, strings.Join(values, ", "))
}

// fixRules sums up the keys of a FIX session on which the nodes must agree.
func fixRules(c *config.FIX) string {
	rules := fmt.Sprint(c.Version, c.Schedule, c.TimeZone, c.MessageTypes, c.HeaderTags, c.MaxID, c.Aliases, c.SharedFeed, c.House, c.ReplaysEverything)
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(rules)))
}
