package node_test

import (
	"context"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/arbiter"
	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/test/inproc"
	"github.com/understudy-ha/understudy/node"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/upstream"
)

var echoing = upstream.Options{Handler: upstream.Async(func(_ context.Context, d *upstream.Delivery, r upstream.Responder) {
	r.Reply(d.Body)
})}

func TestAConfigWithOnlyWhatIsRequiredServes(t *testing.T) {
	cfg := inproc.Config(t)
	cfg.Network.MTU, cfg.Network.SocketBuffer, cfg.Upstream.StreamTimeout = 0, 0, 0
	cfg.Failover, cfg.Limits = config.Failover{}, config.Limits{}
	before := *cfg
	inproc.Members(t, cfg)
	inproc.Go(t, func(ctx context.Context) error { return upstream.Run(ctx, cfg, echoing) })
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	client, err := terminal.Dial(ctx, cfg, terminal.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if reply, err := client.Call(ctx, []byte("hi"), nil); err != nil || string(reply) != "hi" {
		t.Errorf("got %q, %v", reply, err)
	}
	if !reflect.DeepEqual(*cfg, before) {
		t.Errorf("the caller's value became %+v", cfg)
	}
}

func TestEveryLibraryRefusesAWrongConfig(t *testing.T) {
	wrong := inproc.Config(t)
	wrong.Failover.Beat = -time.Second
	for want, cfg := range map[string]*config.Config{"is nil": nil, "cluster: missing": {}, "failover.beat": wrong} {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		_, dialErr := terminal.Dial(ctx, cfg, terminal.Options{})
		for library, err := range map[string]error{
			"terminal": dialErr,
			"upstream": upstream.Run(ctx, cfg, echoing),
			"node":     node.Run(ctx, cfg, node.Options{Name: "a"}),
			"arbiter":  arbiter.Run(ctx, cfg, arbiter.Options{Name: "x"}),
		} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", library, err, want)
			}
		}
		cancel()
	}
}
