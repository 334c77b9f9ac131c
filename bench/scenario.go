package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/understudy-ha/understudy/bench/internal/gateway"
)

const bodySize = 128

// A scenario is one thing to measure. Each turn that a contender takes at it is
// a trial, with new processes on a new LAN.
type scenario struct {
	family, name, about string
	contenders          []*contender
	gateway             gateway.Options
	rounds              int  // The -rounds flag overrides it.
	once                bool // It has no rounds, since one trial is long or repeats by itself.
	soak                bool // It runs only when asked for.
	gro                 bool // Its hosts have GRO on.
	pack                int  // The application packs so many bodies into a message, when it goes flat out.
	measure             func(*trial)
	targets             []target
}

// scenarios lists every family. Each has a file of its own.
func scenarios() (all []scenario) {
	for _, family := range []struct {
		name      string
		rounds    int
		scenarios []scenario
	}{
		{"speed", 3, speedScenarios()},
		{"cost", 3, costScenarios()},
		{"failover", 1, failoverScenarios()},
		{"shape", 1, shapeScenarios()},
		{"stress", 1, stressScenarios()},
		{"journal", 3, journalScenarios()},
		{"http", 3, httpScenarios()},
		{"fix", 3, fixScenarios()},
		{"quorum", 3, quorumScenarios()},
		{"service", 3, serviceScenarios()},
		{"settings", 1, settingsScenarios()},
		{"clients", 3, clientsScenarios()},
		{targetsFamily, 3, targetScenarios()},
	} {
		for _, s := range family.scenarios {
			s.family, s.rounds = family.name, family.rounds
			all = append(all, s)
		}
	}
	return all
}

func (s scenario) answersTo(name string) bool {
	if name == s.name || name == targetsFamily && len(s.targets) > 0 {
		return true
	}
	return !s.soak && (name == "" || name == s.family || strings.HasSuffix(name, "-") && strings.HasPrefix(s.name, name))
}

// choose applies the -run and -contenders flags, and leaves the baseline out if there is none.
func choose(runFlag, contendersFlag string, haveBaseline bool) (chosen []scenario, _ error) {
	all, names, who := scenarios(), strings.Split(runFlag, ","), strings.Split(contendersFlag, ",")
	for _, name := range names {
		if !slices.ContainsFunc(all, func(s scenario) bool { return s.answersTo(name) }) {
			return nil, fmt.Errorf("no scenario or family is called %q: see -list", name)
		}
	}
	if !haveBaseline && slices.Contains(who, baseline.name) {
		return nil, errors.New("the contender baseline needs -baseline DIR")
	}
	for _, name := range who {
		if contendersFlag != "" && !slices.ContainsFunc(contenders, func(c *contender) bool { return c.name == name }) {
			return nil, fmt.Errorf("no contender is called %q: there are %v", name, contenders)
		}
	}
	for _, s := range all {
		s.contenders = slices.DeleteFunc(slices.Clone(s.contenders), func(c *contender) bool {
			return (c == baseline || c == baselinePair) && !haveBaseline || contendersFlag != "" && !slices.Contains(who, c.name)
		})
		if len(s.contenders) > 0 && slices.ContainsFunc(names, s.answersTo) {
			chosen = append(chosen, s)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("%s takes no part in %s: see -list", contendersFlag, runFlag)
	}
	return chosen, nil
}
