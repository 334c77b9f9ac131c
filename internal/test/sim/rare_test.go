package sim

import (
	"io"
	"testing"
)

// Only about one seed in ten thousand reaches each of these cases, so CI would not meet them by chance.
func TestRareCases(t *testing.T) {
	for _, c := range []struct {
		name string
		play func(uint64, io.Writer) (Result, error)
		seed uint64
	}{
		{"a power cut follows a kill in the middle of a snapshot", RunQuorumConnector, 31695089111987},
		{"a deadline is reckoned from a leader's first reading", RunQuorumConnector, 20508356774161},
		{"a lone node could compact its log while it stops", RunQuorumConnector, 31695089109107},
		{"the backlog is listed just after a service has ended a stream", RunService, 34215622280235},
		{"an open is repeated before the service has ended its stream", RunService, 20508356774369},
		{"both followers must copy the leader's snapshot", RunService, 34215622288259},
		{"a deadline passes after the role has gone and come back", Run, 31695089130784},
		{"a deadline passes after two primaries have shared an epoch", Run, 10663495386303},
		{"a deadline passes after a primary that lasted a moment", Run, 10663495401249},
		{"both nodes restart, and hear an old request before its retry", Run, 13926763333680},
		{"a node that never heard an old request vouches for it", Run, 13926763371796},
		{"successive connectors have opened more streams than the limit", Run, 13926763383124},
		{"a block rejects the claim of a name that fills its terminal's share", Run, 33473224259557},
		{"orders wait through a rolling restart, with deadlines in several clocks", RunFIX, 32129436097635},
		{"a brief primary gives up a stream that has an old request", Run, 2334886687066},
		{"both nodes miss the answer to a roll call", Run, 31695089136056},
		{"a stopping primary learns late of the other's restart", Run, 31695089124637},
	} {
		t.Run(c.name, func(t *testing.T) {
			if _, err := c.play(c.seed, nil); err != nil {
				t.Error(err)
			}
		})
	}
}
