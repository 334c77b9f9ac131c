package quorum

import (
	"slices"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/member"
	"github.com/understudy-ha/understudy/internal/report"
)

func TestOnlyAFollowerThatKeepsUpIsASpare(t *testing.T) {
	cfg := &config.Config{Failover: config.Failover{Beat: 10 * time.Millisecond, PrimaryMisses: 5, BackupMisses: 20}}
	for name, c := range map[string]struct {
		applied func(beat uint64) uint64
		lags    bool
	}{
		"a little behind": {func(beat uint64) uint64 { return beat - min(beat, 10) }, false},
		"far behind":      {func(beat uint64) uint64 { return beat - min(beat, 200) }, true},
		"stuck":           {func(beat uint64) uint64 { return min(beat, 100) }, true},
	} {
		m := &Machine{Member: &member.Member{Env: machine.Env{Config: cfg}}}
		m.backend = remote{m}
		for beat := range uint64(1000) {
			m.applied = c.applied(beat)
			m.followPace(&heartbeat{primary: true, applied: beat})
			m.agePace()
			if lags := slices.Contains(m.handicaps(), report.Lags); beat > 300 && lags != c.lags {
				t.Fatalf("%s, in beat %d: lags is %v", name, beat, lags)
			}
		}
		m.applied = 1000
		m.followPace(&heartbeat{primary: true, applied: 1000})
		if m.lags() {
			t.Errorf("%s: it lags after it has caught up", name)
		}
	}
}
