package operations

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/terminal"
)

func TestTraceNumbersANamedStreamAsItsUsersDo(t *testing.T) {
	s := prepare(t)
	s.Upstream.Command = append(s.Upstream.Command, "--state", t.TempDir())
	s.Start()
	var client *terminal.Client
	var err error
	s.Desk.Do(func() { client, err = terminal.Dial(t.Context(), s.cfg, terminal.Options{Name: "desk"}) })
	s.must(err)
	defer client.Close()
	for run := range 2 {
		stream, _, err := client.Resume(t.Context(), "batch")
		s.must(err)
		for i := range 3 {
			_, err = stream.SendRequests(t.Context(), terminal.Request{Key: fmt.Sprint("sale-", 3*run+i+1)})
			s.must(err)
			_, err = stream.Recv(t.Context(), make([]terminal.Result, 1))
			s.must(err)
		}
	}
	trace := func(args ...string) *lan.Process { return s.onDesk(s.Config, append([]string{"trace"}, args...)...) }
	id := regexp.MustCompile(`[0-9a-f]{32}`).FindString(s.ends(trace("sale-5"), 0, ":5 from desk", "upstream"))
	s.ends(trace(id+":6"), 0, id+":6 from desk: replied", "upstream")
	s.ends(trace("--tapped", id+":2"), 0, id+":4 from desk: replied")
	s.ends(trace(id+":3"), 1, "no process that answered remembers") // The stream before carried that one.
}
