package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/bench/internal/score"
	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
)

const (
	manySettings = 1000
	// The effect sought is far below a machine's drift, so the two states alternate.
	settingsPairs = 4
)

func settingsScenarios() []scenario {
	return []scenario{
		{
			name: "settings-write", contenders: ours, measure: settingsWrite,
			about: "1,000 writes, one after another, as `settings set` makes them but from one process. Each ends when a majority has synced it.",
		},
		{
			name: "settings-1000", contenders: ours, measure: settingsCost,
			about: "Full rate with 1,000 blocks, limits and app keys that name other terminals, and with those deleted, in turn.",
		},
	}
}

type writerArgs struct {
	Config string
	Delete bool
}

// The writer prints how long each write took.
var settingsWriter = rig.NewRole("understudy-settings-writer", func(a writerArgs) error {
	cfg, err := config.Load(a.Config)
	if err != nil {
		return err
	}
	client, err := admin.Dial(cfg)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	took := make([]time.Duration, manySettings)
	for i := range took {
		key, began := fmt.Sprintf("%s.other-%d", [...]string{"block", "rate", "app"}[i%3], i), time.Now()
		if a.Delete {
			err = client.Delete(context.Background(), "", key)
		} else {
			err = client.Set(context.Background(), "", key, "1")
		}
		if err != nil {
			return err
		}
		took[i] = time.Since(began)
	}
	return json.NewEncoder(os.Stdout).Encode(took)
})

func (t *trial) writeSettings(deleting bool) (took []time.Duration) {
	command := settingsWriter.Command(t, writerArgs{t.gateway.Config, deleting})
	p := t.gateway.Desk.Start(command[0], command[1:]...)
	if p.Wait(rig.Patience) != 0 {
		t.Fatalf("writing settings: %s", p.Stderr())
	}
	rig.Must(t, json.Unmarshal([]byte(p.Stdout()), &took))
	return took
}

func settingsWrite(t *trial) {
	took := t.writeSettings(false)
	slices.Sort(took)
	t.record(score.Measure{Name: "p50", Unit: "ms"}, millis(took[len(took)/2]))
	t.record(score.Measure{Name: "p99", Unit: "ms"}, millis(took[len(took)*99/100]))
}

func settingsCost(t *trial) {
	for range settingsPairs {
		without := t.sample(t.flatOut(bodySize))
		t.writeSettings(false)
		with := t.sample(t.flatOut(bodySize))
		t.writeSettings(true)
		t.record(score.Measure{Name: "primary's CPU per request, with ÷ without", Unit: "%"},
			100*nanosEach(with.Used[rig.Primary].CPU, with)/nanosEach(without.Used[rig.Primary].CPU, without))
		t.record(score.Measure{Name: "rate, with ÷ without", Unit: "%"}, 100*with.Rate/without.Rate)
	}
}
