package understudytest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/node"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/understudytest"
	"github.com/understudy-ha/understudy/upstream"
)

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func inBothModes(t *testing.T, test func(*testing.T, understudytest.Options)) {
	for name, quorum := range map[string]bool{"pair": false, "quorum": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, understudytest.Options{Quorum: quorum})
		})
	}
}

type outcome struct {
	reply string
	err   error
}

// call returns at once, so that the test can break something under the request.
func call(t *testing.T, client *terminal.Client, body string) <-chan outcome {
	ctx, done := bounded(t), make(chan outcome, 1)
	go func() {
		reply, err := client.Call(ctx, []byte(body), nil)
		done <- outcome{string(reply), err}
	}()
	return done
}

// hangsOnce answers with whether the request was redelivered, except that its first
// call closes hanging and lasts until its process ends.
func hangsOnce() (h upstream.Handler, hanging <-chan struct{}) {
	var calls atomic.Int32
	began := make(chan struct{})
	return upstream.Blocking(1, func(ctx context.Context, d *upstream.Delivery, buf []byte) ([]byte, error) {
		if calls.Add(1) == 1 {
			close(began)
			<-ctx.Done()
			return append(buf, "from the dead"...), nil
		}
		return fmt.Appendf(buf, "redelivered %v", d.Redelivered), nil
	}), began
}

func TestEachRequestRunsOnceThroughKillsAndSwitchovers(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts understudytest.Options) {
		var runs atomic.Int64
		opts.Handler = upstream.Blocking(4, func(_ context.Context, d *upstream.Delivery, buf []byte) ([]byte, error) {
			runs.Add(1)
			return append(buf, d.Body...), nil
		})
		cluster := understudytest.Start(t, opts)
		client, ctx := cluster.Dial("desk"), bounded(t)
		var sent atomic.Int64
		var stop atomic.Bool
		var wg sync.WaitGroup
		defer wg.Wait()
		defer stop.Store(true)
		for range 3 {
			wg.Go(func() {
				for last := false; !last; {
					last = stop.Load()
					body := strconv.FormatInt(sent.Add(1), 10)
					if reply, err := client.Call(ctx, []byte(body), nil); err != nil || string(reply) != body {
						t.Errorf("request %s: %q, %v", body, reply, err)
						return
					}
				}
			})
		}
		for i, move := range slices.Repeat([]func(){cluster.KillPrimary, cluster.KillPrimary, cluster.Switchover}, 2) {
			before := cluster.Primary()
			move()
			if cluster.Primary() == before {
				t.Errorf("after step %d, %s is still primary", i, before)
			}
		}
		stop.Store(true)
		wg.Wait()
		if runs.Load() != sent.Load() {
			t.Errorf("%d requests ran %d times", sent.Load(), runs.Load())
		}
	})
}

func TestARestartWithAJournalRedelivers(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts understudytest.Options) {
		handler, hanging := hangsOnce()
		opts.Handler, opts.Journal = handler, true
		cluster := understudytest.Start(t, opts)
		done := call(t, cluster.Dial("desk"), "pay")
		<-hanging
		cluster.RestartUpstream()
		if got := <-done; got != (outcome{reply: "redelivered true"}) {
			t.Errorf("got %+v", got)
		}
	})
}

func TestARestartWithoutAJournalLeavesTheOutcomeUnknown(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts understudytest.Options) {
		handler, hanging := hangsOnce()
		opts.Handler = handler
		cluster := understudytest.Start(t, opts)
		client := cluster.Dial("desk")
		done := call(t, client, "pay")
		<-hanging
		cluster.RestartUpstream()
		if got := <-done; !errors.Is(got.err, terminal.ErrUnknown) {
			t.Errorf("got %+v", got)
		}
		if got := <-call(t, client, "pay"); got != (outcome{reply: "redelivered false"}) {
			t.Errorf("afterwards got %+v", got)
		}
	})
}

func TestAQuorumHoldsARequestWhileTheUpstreamIsDown(t *testing.T) {
	delivered := make(chan string, 1)
	cluster := understudytest.Start(t, understudytest.Options{Quorum: true, Journal: true,
		Handler: upstream.Async(func(_ context.Context, d *upstream.Delivery, r upstream.Responder) {
			delivered <- string(d.Body)
			r.Reply(nil)
		})})
	cluster.KillUpstream()
	ctx, results := bounded(t), make([]terminal.Result, 1)
	stream, err := cluster.Dial("till").HandOver(ctx)
	if err == nil {
		_, err = stream.Send(ctx, []byte("sale"))
	}
	if err == nil {
		_, err = stream.Recv(ctx, results)
	}
	if err != nil || results[0].Kind != terminal.Accepted || len(delivered) > 0 {
		t.Fatalf("got %v, %v, with %d delivered", results[0].Kind, err, len(delivered))
	}
	cluster.KillPrimary()
	cluster.RestartUpstream()
	select {
	case body := <-delivered:
		if body != "sale" {
			t.Errorf("delivered %q", body)
		}
	case <-ctx.Done():
		t.Error("it was never delivered")
	}
}

func TestASettingHoldsAtOnceAndThroughAFailover(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts understudytest.Options) {
		opts.Processor = func(r *node.Request) node.Verdict {
			value, _ := r.Setting("stamp")
			return node.Rewrite(append(r.Buffer(), value...))
		}
		cluster := understudytest.Start(t, opts)
		client := cluster.Dial("desk")
		stamps := func(want string) {
			t.Helper()
			if got := <-call(t, client, "x"); got != (outcome{reply: want}) {
				t.Errorf("got %+v, want %q", got, want)
			}
		}
		for i := range 5 {
			cluster.Set("app.stamp", strconv.Itoa(i))
			stamps(strconv.Itoa(i))
		}
		cluster.KillPrimary()
		stamps("4")
		cluster.Delete("app.stamp")
		stamps("")
	})
}

func TestTheNextPrimaryCallsAConnectorThatDeduplicates(t *testing.T) {
	handler, hanging := hangsOnce()
	cluster := understudytest.Start(t, understudytest.Options{Connector: handler,
		Configure: func(cfg *config.Config) { cfg.Connector.Deduplicates = true }})
	done := call(t, cluster.Dial("till"), "pay")
	<-hanging
	cluster.KillPrimary()
	if got := <-done; got.err != nil || !strings.HasPrefix(got.reply, "redelivered") {
		t.Errorf("got %+v", got)
	}
}

func TestTheNodesCallATestsOwnHTTPServer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "charged") }))
	t.Cleanup(server.Close)
	cluster := understudytest.Start(t, understudytest.Options{Configure: func(cfg *config.Config) {
		cfg.Upstream.URL = &url.URL{Scheme: "http", Host: server.Listener.Addr().String()}
	}})
	if got := <-call(t, cluster.Dial("till"), "pay"); got != (outcome{reply: "charged"}) {
		t.Errorf("got %+v", got)
	}
}

func TestAStalledPrimaryKeepsItsRole(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts understudytest.Options) {
		opts.Processor = func(*node.Request) node.Verdict {
			time.Sleep(100 * time.Millisecond) // That is ten timeouts.
			return node.Pass()
		}
		cluster := understudytest.Start(t, opts)
		before := cluster.Primary()
		if got := <-call(t, cluster.Dial("desk"), "x"); got.err != nil {
			t.Error(got.err)
		}
		if after := cluster.Primary(); after != before {
			t.Errorf("%s replaced %s", after, before)
		}
	})
}

func TestItNeedsNoFilesOrSocketsAndLeavesNothingBehind(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	descriptors := func() int {
		open, _ := os.ReadDir("/dev/fd")
		return len(open)
	}
	descriptorsBefore, goroutinesBefore := descriptors(), runtime.NumGoroutine()
	cluster := understudytest.Start(t, understudytest.Options{Quorum: true, Journal: true})
	cfg := cluster.Config()
	client, err := terminal.Dial(bounded(t), cfg, terminal.Options{})
	if err != nil {
		t.Fatal(err)
	}
	cluster.KillPrimary()
	if files, _ := os.ReadDir(dir); len(files) > 0 || descriptors() > descriptorsBefore {
		t.Errorf("it made %v, and opened %d descriptors", files, descriptors()-descriptorsBefore)
	}
	_ = client.Close()
	cluster.Close()
	if _, err := terminal.Dial(bounded(t), cfg, terminal.Options{}); err == nil {
		t.Error("a closed cluster was dialled")
	}
	for ctx := bounded(t); runtime.NumGoroutine() > goroutinesBefore; time.Sleep(time.Millisecond) {
		if ctx.Err() != nil {
			t.Fatalf("%d goroutines are left", runtime.NumGoroutine()-goroutinesBefore)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	handler, _ := hangsOnce()
	for want, mistake := range map[string]func(){
		"leave out Handler": func() { understudytest.Start(nil, understudytest.Options{Handler: handler, Connector: handler}) },
		"network.mtu": func() {
			understudytest.Start(nil, understudytest.Options{Configure: func(cfg *config.Config) { cfg.Network.MTU = 1 }})
		},
		"the upstream has stopped: no database": func() {
			understudytest.Start(nil, understudytest.Options{Upstream: func(context.Context, *config.Config) error { return errors.New("no database") }})
		},
		"set hlat": func() {
			cluster := understudytest.Start(nil, understudytest.Options{})
			defer cluster.Close()
			cluster.Set("hlat", "true")
		},
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("got %s, want %q", got, want)
				}
			}()
			mistake()
		}()
	}
}
