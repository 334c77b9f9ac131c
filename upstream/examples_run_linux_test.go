package upstream_test

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/test/inproc"
	"github.com/understudy-ha/understudy/terminal"
)

func TestTheExamplesRun(t *testing.T) {
	for want, example := range map[string]func(){
		"replied: desk said hi\nrejected: empty\n":                             ExampleBlocking,
		"replied: accepted\nevent: filled\nreplied: accepted\nevent: filled\n": ExampleStream_Push,
	} {
		t.Run(want[:16], func(t *testing.T) {
			check := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			cfg := inproc.Installed(t)
			inproc.Members(t, cfg)
			stopped := make(chan struct{})
			go func() {
				example()
				close(stopped)
			}()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			client, err := terminal.Dial(ctx, cfg, terminal.Options{Name: "desk"})
			check(err)
			defer func() {
				client.Close()
				check(syscall.Kill(os.Getpid(), syscall.SIGTERM)) // The example is waiting for it.
				<-stopped
			}()
			stream, err := client.Open(ctx)
			check(err)
			_, err = stream.Send(ctx, []byte("hi"), nil)
			check(err)
			got, results := "", make([]terminal.Result, 1)
			for len(got) < len(want) {
				_, err := stream.Recv(ctx, results)
				check(err)
				got += fmt.Sprintf("%v: %s\n", results[0].Kind, results[0].Body)
			}
			if got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}
