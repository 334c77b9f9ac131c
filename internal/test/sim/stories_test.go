package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/machine/member"
	"github.com/understudy-ha/understudy/internal/machine/quorum"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// storySeeds is how often each story is played. Every play must give the same
// transcript, so that none records an accident of timing.
const storySeeds = 4

// TestStories plays the scripts in testdata/stories on a sound network. After each
// command a second passes, or the time in for=, and the transcript lists what each
// member did meanwhile. After a change of behaviour, run it with -rewrite and read
// the diff. Every promise and invariant that the seeds check is checked here too.
//
//	pair [arbiters=2]       makes nodes a and b, and arbiters x and the lighter y, all stopped
//	quorum nodes=N [ack=]   makes and starts nodes a, b, c and so on
//	start, kill, power-off, pause, resume HOST...
//	cut from=(HOST,...) to=(HOST,...) [group=GROUP] [both-ways]
//	isolate HOST...         cuts them off from all other hosts, both ways
//	mend                    ends every cut
//	switchover, promote, stop, drain, undrain NODE
//	send requests=N         asks the terminal for more requests
//	status                  prints each node's role
//	wait
//
// The hosts "terminal" and "upstream" run from the start.
func TestStories(t *testing.T) {
	datadriven.Walk(t, "testdata/stories", func(t *testing.T, path string) {
		for seed := range uint64(storySeeds) {
			s := &story{world: &world{rand: rand.New(rand.NewPCG(seed, seed)), Result: Result{Marks: map[string]int{}}}}
			datadriven.RunTest(t, path, s.play)
		}
	})
}

type story struct {
	*world
	// cast lists the nodes by their names in the story. Chance decides a quorum's
	// elections, so there a node gets the next free name when it is first mentioned.
	cast   []*host
	events map[string][]report.Event // The key is the host's own name.
	// founding counts the snapshots with which each process joined a new quorum.
	founding map[*quorum.Machine]uint64
	waiting  int // So many requests had no outcome after the last command.
}

func (s *story) play(t *testing.T, d *datadriven.TestData) string {
	defer func() {
		if p := recover(); p != nil {
			d.Fatalf(t, "at %v: %v", time.Duration(s.now), p)
		}
	}()
	length := time.Second
	if given := values(d, "for"); len(given) > 0 {
		var err error
		length, err = time.ParseDuration(given[0])
		check(t, err)
	}
	s.events = map[string][]report.Event{}
	var lines []string
	if err := s.act(t, d); err != nil {
		lines = append(lines, "refused: "+err.Error())
	}
	for until := s.now.Add(length); s.now < until; {
		s.pass(min(s.cfg.Failover.Beat, until.Sub(s.now)))
		s.syncSettings()
	}
	if d.Cmd == "quorum" {
		s.founding = map[*quorum.Machine]uint64{}
		for _, n := range s.quorum {
			s.founding[n.quorum] = n.quorum.Counts().Restored
		}
	}
	lines = append(lines, s.transcript()...)
	if d.Cmd == "status" {
		lines = append(lines, s.roles()...)
	}
	return strings.Join(append(lines, s.outcomes(d.Cmd == "send")...), "\n")
}

func values(d *datadriven.TestData, key string) []string {
	if i := slices.IndexFunc(d.CmdArgs, func(a datadriven.CmdArg) bool { return a.Key == key }); i >= 0 {
		return d.CmdArgs[i].Vals
	}
	return nil
}

// act carries out one command, and returns a node's refusal of it.
func (s *story) act(t *testing.T, d *datadriven.TestData) error {
	onHost := map[string]func(*host){
		"start": (*host).start, "pause": (*host).pause, "resume": (*host).resume,
		"kill": func(h *host) { h.kill(false) }, "power-off": func(h *host) { h.kill(true) },
	}
	switch d.Cmd {
	case "pair", "quorum":
		s.stage(t, d)
	case "start", "pause", "resume", "kill", "power-off":
		for _, h := range s.subjects(d) {
			onHost[d.Cmd](h)
		}
	case "cut":
		s.sever(s.find(values(d, "from")), s.find(values(d, "to")), s.groups(values(d, "group")), d.HasArg("both-ways"))
	case "isolate":
		inside := s.subjects(d)
		outside := slices.DeleteFunc(slices.Clone(s.hosts), func(h *host) bool { return slices.Contains(inside, h) })
		s.sever(inside, outside, everything, true)
	case "mend":
		s.network.mend()
	case "switchover", "promote", "stop", "drain", "undrain":
		return s.operate(d.Cmd, s.subjects(d)[0])
	case "send":
		var n int
		d.ScanArgs(t, "requests", &n)
		s.waiting += n
		s.terminals[0].users[0].want(n)
	case "status", "wait":
	default:
		d.Fatalf(t, "unknown command %q", d.Cmd)
	}
	return nil
}

// stage builds the cluster, with none of the settings left to the seed.
func (s *story) stage(t *testing.T, d *datadriven.TestData) {
	s.plan = plan{terminals: 1, streams: 1, window: 64, largest: 200, inbox: 4000, span: 16 << 10,
		delay: 200 * time.Microsecond, syncing: time.Millisecond}
	if d.Cmd == "quorum" {
		d.ScanArgs(t, "nodes", &s.plan.quorum)
	}
	s.configure()
	s.cfg.Network.MTU, s.cfg.Upstream.StreamTimeout = 1500, time.Minute
	s.cfg.Limits.Streams, s.cfg.Limits.QueueBytes = 1000, 256<<20
	if d.Cmd == "quorum" {
		s.cfg.Quorum.Ack, s.cfg.Quorum.BacklogBytes = config.AckDisk, 1<<30
		for _, ack := range values(d, "ack") {
			s.cfg.Quorum.Ack = config.Ack(ack)
		}
	} else {
		arbiters := 1
		if d.HasArg("arbiters") {
			d.ScanArgs(t, "arbiters", &arbiters)
		}
		s.cfg.Arbiters = []config.Arbiter{{Name: "x", Weight: 2}, {Name: "y", Weight: 1}}[:arbiters]
	}
	s.populate()
	s.onEvent = func(name string, e report.Event) { s.events[name] = append(s.events[name], e) }
	for _, h := range s.hosts {
		h.pace, h.skew = 1, 0
	}
	s.upstream.start()
	s.terminals[0].start()
	for _, n := range s.pair {
		s.cast = append(s.cast, n.host)
	}
	for _, n := range s.quorum {
		n.start()
	}
}

// subjects returns the hosts that a command names without a key.
func (s *story) subjects(d *datadriven.TestData) []*host {
	var names []string
	for _, arg := range d.CmdArgs {
		if len(arg.Vals) == 0 {
			names = append(names, arg.Key)
		}
	}
	return s.find(names)
}

func (s *story) find(names []string) (hosts []*host) {
	for _, name := range names {
		// The hosts that have a name already come first.
		all := slices.Concat(s.cast, s.hosts)
		i := slices.IndexFunc(all, func(h *host) bool { return s.nameOf(h) == name })
		if i < 0 {
			s.fail("no host is named %q", name)
		}
		hosts = append(hosts, all[i])
	}
	return hosts
}

// nameOf returns a host's name in the story, and gives a node one if it has none.
func (s *story) nameOf(h *host) string {
	switch {
	case h == s.terminals[0].host:
		return "terminal"
	case !slices.ContainsFunc(s.nodes, func(n *nodeParty) bool { return n.host == h }):
		return h.name
	case !slices.Contains(s.cast, h):
		s.cast = append(s.cast, h)
	}
	return string(rune('a' + slices.Index(s.cast, h)))
}

func (s *story) groups(names []string) audiences {
	if len(names) == 0 {
		return everything
	}
	for a := range wire.Audience(wire.Audiences) {
		if a.String() == names[0] {
			return 1 << a
		}
	}
	s.fail("no group is named %q", names[0])
	return 0
}

func (s *story) sever(from, to []*host, which audiences, bothWays bool) {
	for _, one := range from {
		for _, other := range to {
			s.network.cut(one, other, which)
			if bothWays {
				s.network.cut(other, one, which)
			}
		}
	}
}

func (s *story) node(h *host) *nodeParty {
	return s.nodes[slices.IndexFunc(s.nodes, func(n *nodeParty) bool { return n.host == h })]
}

// operate gives a node an operator's command.
func (s *story) operate(command string, h *host) (err error) {
	n := s.node(h)
	defer h.kick()
	switch command {
	case "switchover":
		err = n.machine.(interface{ Switchover() error }).Switchover()
	case "promote":
		err = n.machine.(interface{ Promote() error }).Promote()
	case "stop":
		n.machine.(interface{ Stop() }).Stop()
		h.after(100*time.Millisecond, func() { h.kill(false) })
	default:
		_, err = n.member.Set(h.now(), h.wall(), "drain."+h.name, fmt.Sprint(command == "drain"))
	}
	if err != nil && len(s.quorum) > 0 { // A refusal may begin with the node's own name.
		if rest, named := strings.CutPrefix(err.Error(), h.name+" "); named {
			return fmt.Errorf("%s %s", s.nameOf(h), rest)
		}
	}
	return err
}

// syncSettings stands in for the members' disks, as far as settings go.
func (s *story) syncSettings() {
	sync := func(h *host, m *member.Member) {
		if !h.paused && !m.Stored.Batch.Empty() {
			batch := m.Stored.Batch.Cut()
			m.Settings.Durable(h.now(), batch.Number(), &m.Stored)
		}
	}
	for _, n := range s.nodes {
		if n.up {
			sync(n.host, n.member)
		}
	}
	for _, a := range s.arbiters {
		if a.up {
			sync(a.host, a.machine.Member)
		}
	}
}

// transcript lists the events by member, since the order between members is chance.
func (s *story) transcript() (lines []string) {
	for _, n := range s.nodes {
		if slices.ContainsFunc(s.events[n.name], func(e report.Event) bool { return e.Kind == report.KindRole }) {
			s.nameOf(n.host)
		}
	}
	members := slices.Clone(s.cast)
	for _, a := range s.arbiters {
		members = append(members, a.host)
	}
	for _, h := range members {
		for _, e := range s.events[h.name] {
			if text := s.tell(e); text != "" {
				lines = append(lines, s.nameOf(h)+" "+text)
			}
		}
	}
	return lines
}

// tell puts an event into words, if it bears on roles.
func (s *story) tell(e report.Event) string {
	switch {
	case e.Kind == report.KindRole && e.Role == report.Primary && len(s.pair) > 0: // A split vote may raise a quorum's term.
		return fmt.Sprintf("becomes primary of epoch %d: %s", e.Epoch, e.Reason)
	case e.Kind == report.KindRole:
		return fmt.Sprintf("becomes %s: %s", e.Role, e.Reason)
	case e.Kind == report.KindOffer:
		return fmt.Sprintf("offers %s the role: %s", e.Member, e.Reason)
	case e.Kind == report.KindFollowing && e.Member == "":
		return "follows no arbiter"
	case e.Kind == report.KindFollowing:
		return "follows " + e.Member
	}
	return ""
}

// roles says what each node is, and in a quorum how its log compares with the others'.
func (s *story) roles() (lines []string) {
	var furthest uint64
	for _, n := range s.nodes {
		s.nameOf(n.host)
		if n.up && len(s.quorum) > 0 {
			furthest = max(furthest, n.status().Quorum.Applied)
		}
	}
	for _, h := range s.cast {
		if !h.up {
			lines = append(lines, s.nameOf(h)+" is down")
			continue
		}
		status := s.node(h).status()
		line := fmt.Sprintf("%s is %s", s.nameOf(h), status.Role)
		if q := status.Quorum; q != nil {
			line += ", " + string(q.Standing)
			if q.Applied < furthest {
				line += ", behind"
			}
			if m := s.quorum[slices.Index(s.nodes, s.node(h))].quorum; m.Counts().Restored > s.founding[m] {
				line += ", restored from a snapshot"
			}
		}
		lines = append(lines, line)
	}
	return lines
}

// outcomes reports on the terminal's requests, if there is news or some were just sent.
func (s *story) outcomes(sent bool) (lines []string) {
	u := s.terminals[0].users[0]
	waiting := len(u.backlog)
	if u.stream != nil {
		waiting += len(u.account.requests) - int(u.read)
	}
	if waiting < s.waiting {
		lines = append(lines, fmt.Sprintf("%d requests get their outcomes", s.waiting-waiting))
	}
	if waiting > 0 && (sent || waiting < s.waiting) {
		lines = append(lines, fmt.Sprintf("%d requests wait", waiting))
	}
	s.waiting = waiting
	return lines
}
