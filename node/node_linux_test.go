package node_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/node"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/understudytest"
	"github.com/understudy-ha/understudy/upstream"
)

func TestMain(m *testing.M) { lan.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func process(r *node.Request) node.Verdict {
	switch string(r.Body) {
	case "pass":
		return node.Pass()
	case "cancel":
		return node.Rewrite([]byte("cancelled")).Exempt()
	case "describe":
		limit, _ := r.Setting("limit")
		return node.Rewrite(fmt.Appendf(r.Buffer(), "%s %s %s", r.Terminal, r.Key, limit))
	case "shorten":
		return node.Rewrite(r.Body[2:5])
	case "largest":
		return node.Rewrite(make([]byte, terminal.MaxBody))
	case "too large":
		return node.Rewrite(make([]byte, terminal.MaxBody+1))
	case "secret":
		panic(string(r.Body))
	case "zero":
		return node.Verdict{}
	}
	return node.Reject("no")
}

func TestProcessor(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	log := must(os.Create(filepath.Join(t.TempDir(), "log")))
	t.Cleanup(func() { log.Close() })
	describe := upstream.Async(func(_ context.Context, d *upstream.Delivery, r upstream.Responder) {
		r.Reply(fmt.Appendf(nil, "%s, %d: %.20q", d.Key, len(d.Body), d.Body))
	})
	cluster := understudytest.Start(t, understudytest.Options{Processor: process, Handler: describe, Logger: zerolog.New(log)})
	client := cluster.Dial("desk")
	check := func(body, want string, wantErr error) {
		t.Helper()
		reply, err := client.Do(ctx, terminal.Request{Key: "k", Body: []byte(body)}, nil)
		if !errors.Is(err, wantErr) || !strings.Contains(fmt.Sprint(string(reply), err), want) {
			t.Errorf("%s: got %q, %v; want %q, %v", body, reply, err, want, wantErr)
		}
	}

	cluster.Set("app.limit", "500")
	check("secret", "the node's processor panicked", terminal.ErrRejected)
	check("too large", "1048577 bytes", terminal.ErrRejected)
	check("other", "no", terminal.ErrRejected)
	check("zero", "", terminal.ErrRejected)
	check("pass", `k, 4: "pass"`, nil)
	check("describe", `k, 10: "desk k 500"`, nil)
	check("shorten", `k, 3: "ort"`, nil)
	check("largest", "k, 1048576", nil)
	cluster.Set("halt", "true")
	check("pass", "traffic is halted", terminal.ErrRejected)
	check("cancel", "cancelled", nil)

	logged := func() string { return string(must(os.ReadFile(log.Name()))) }
	lan.Eventually(t, time.Minute, "the panic is logged", func() bool { return strings.Contains(logged(), "node_test.process") })
	if strings.Contains(logged(), "secret") {
		t.Errorf("a body reached the log:\n%s", logged())
	}
}
