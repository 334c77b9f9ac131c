package faults

import (
	"maps"
	"slices"
	"testing"

	"github.com/anishathalye/porcupine"
)

// An access is a read or a swap of one register. Its output is the value that it found.
type access struct {
	verb       verb
	key, value uint64
}

// registerModel is a register that starts at zero. No two swaps store the same value, so
// one that is lost or applied twice leaves a history that no order explains.
var registerModel = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		byKey := map[uint64][]porcupine.Operation{}
		for _, op := range history {
			key := op.Input.(access).key
			byKey[key] = append(byKey[key], op)
		}
		return slices.Collect(maps.Values(byKey))
	},
	Init: func() any { return uint64(0) },
	Step: func(state, input, output any) (bool, any) {
		if a := input.(access); a.verb == verbSwap {
			return output == state, a.value
		}
		return output == state, state
	},
}

func checkHistory(history []porcupine.Operation) porcupine.CheckResult {
	return porcupine.CheckOperationsTimeout(registerModel, history, 5*patience)
}

func TestTheCheckerFindsFaults(t *testing.T) {
	op := func(call, end int64, v verb, value, found uint64) porcupine.Operation {
		return porcupine.Operation{Call: call, Return: end, Input: access{v, 1, value}, Output: found}
	}
	first := op(0, 10, verbSwap, 7, 0)
	for name, c := range map[string]struct {
		history []porcupine.Operation
		want    porcupine.CheckResult
	}{
		"a read that overlaps a swap":  {[]porcupine.Operation{first, op(5, 15, verbRead, 0, 0), op(20, 30, verbSwap, 8, 7)}, porcupine.Ok},
		"a stale read":                 {[]porcupine.Operation{first, op(11, 15, verbRead, 0, 0)}, porcupine.Illegal},
		"a swap that is lost":          {[]porcupine.Operation{first, op(5, 15, verbSwap, 8, 0)}, porcupine.Illegal},
		"a swap that is applied twice": {[]porcupine.Operation{first, op(11, 15, verbSwap, 8, 8)}, porcupine.Illegal},
		"a swap that comes again late": {[]porcupine.Operation{first, op(11, 15, verbSwap, 8, 7), op(20, 30, verbRead, 0, 7)}, porcupine.Illegal},
	} {
		if got := checkHistory(c.history); got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}
