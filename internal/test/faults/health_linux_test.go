package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

var healthSeed = flag.Uint64("health-seed", 1, "the seed of TestOKMeansThatThePrimaryMayDie")

// A trouble is a fault that status may or may not have to report.
type trouble struct {
	name  string
	cause func()
}

// troubles lists each one-way cut between the primary, the other members, the upstream
// and the terminals' host, and each group that one member could stop hearing. The
// operator's host is never cut off, so status hears every member.
func (r *rig) troubles(terminals *lan.Host) (list []trouble) {
	hosts := []*lan.Host{terminals}
	for _, m := range r.Members() {
		hosts = append(hosts, m.Host)
	}
	for _, n := range r.Nodes {
		for _, h := range hosts {
			if h != n.Host {
				list = append(list,
					trouble{h.Name + " cut from " + n.Name, func() { h.CutTo(n.Host) }},
					trouble{n.Name + " cut from " + h.Name, func() { n.CutTo(h) }})
			}
		}
		list = append(list, trouble{n.Name + " loses some", func() { n.Lose(0.03) }})
		if r.cfg.IsQuorum() {
			continue
		}
		for _, group := range []netip.AddrPort{r.cfg.Network.RequestGroup, r.cfg.Network.ConfirmGroup, r.cfg.Network.ResponseGroup} {
			list = append(list, trouble{fmt.Sprint(n.Name, " deaf to ", group), func() { n.DropGroup(group) }})
		}
	}
	return list
}

// staysOK watches status for a while, and returns it if it was ok for the whole of the last second.
func (r *rig) staysOK() (s report.Cluster, ok bool) {
	// The slow beat of an ordinary run slows every verdict.
	end := time.Now().Add(time.Second + 2*time.Duration(r.cfg.Failover.BackupMisses)*r.cfg.Failover.Beat)
	if *strict {
		end = time.Now().Add(time.Second)
	}
	for ; time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
		s = r.Status()
		if s.Health != report.OK {
			return s, false
		}
	}
	s = r.Status()
	return s, s.Health == report.OK
}

func TestOKMeansThatThePrimaryMayDie(t *testing.T) {
	for name, o := range map[string]lan.ClusterOptions{"pair": {}, "quorum": threeNodes(config.AckDisk)} {
		t.Run(name, func(t *testing.T) {
			r := start(t, o)
			operator := r.Desk
			r.Desk = r.LAN.Host("till")
			l, all := r.load(loadOptions{batch: 2}), r.troubles(r.Desk)
			r.Desk = operator

			random := rand.New(rand.NewPCG(*healthSeed, 0))
			random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
			// The first round has no fault, so that some primary is always killed, and the
			// second has one that a cluster should shrug off.
			rounds := [][]trouble{nil, {{"the upstream loses some", func() { r.Upstream.Lose(0.03) }}}}
			for i := range sized(5, len(all)) {
				rounds = append(rounds, all[i:i+1])
			}
			for range sized(1, 15) {
				rounds = append(rounds, []trouble{all[random.IntN(len(all))], all[random.IntN(len(all))]})
			}
			kills := 0
			for _, round := range rounds {
				if r.killIfOK(l, round) {
					kills++
				}
			}
			r.figure("seed %d, %d rounds, %d ok and killed", *healthSeed, len(rounds), kills)
			r.audit()
		})
	}
}

// killIfOK causes the troubles, and holds status to its word. It leaves the cluster healthy.
func (r *rig) killIfOK(l *load, round []trouble) bool {
	r.t.Helper()
	var names []string
	for _, trouble := range round {
		trouble.cause()
		names = append(names, trouble.name)
	}
	s, ok := r.staysOK()
	for deadline := time.Now().Add(patience); !ok && len(round) == 0; s, ok = r.staysOK() {
		if time.Now().After(deadline) {
			r.t.Fatalf("with no fault, status does not stay ok: %q", s.Problems)
		}
	}
	r.t.Logf("%q: %s %q", names, s.Health, s.Problems)
	if ok {
		old, _ := r.RolesIn(s)
		old.Kill()
		r.Await("another node takes over", func(s report.Cluster) bool { return s.Primary != nil && !isPrimary(s, old) })
		l.reaches(int(l.fed.Load()) + 1) // This request is sent only after the kill.
		old.Start()
	}
	r.LAN.Heal()
	r.AwaitHealth(report.OK)
	l.flows()
	return ok
}

// complains waits until status has a problem with the given text in it.
func (r *rig) complains(text string) report.Cluster {
	r.t.Helper()
	has := func(problem string) bool { return strings.Contains(problem, text) }
	return r.Await(text, func(s report.Cluster) bool { return slices.ContainsFunc(s.Problems, has) })
}

func TestSilentGroupIsNamedWithNoTraffic(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	r.backup.DropGroup(r.cfg.Network.RequestGroup)
	if s := r.reports("node %s hears nothing on the request group", r.backup.Name); s.Health != report.Degraded || s.Failover.Survived {
		t.Errorf("with a deaf backup: %s, %+v", s.Health, s.Failover)
	}
	r.primary.DropGroup(r.cfg.Network.RequestGroup)
	r.AwaitHealth(report.Down)
	r.LAN.Heal()
	r.recovers()

	operator := r.Desk
	r.Desk = r.LAN.Host("till")
	r.load(loadOptions{batch: 1})
	r.primary.CutTo(r.Desk)
	r.Desk = operator
	r.complains("node " + r.primary.Name + " cannot answer")
	r.LAN.Heal()
	r.recovers()
}
