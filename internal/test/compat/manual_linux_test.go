package compat

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/terminal"
)

// programs each run in a process of their own, since some take its flags and signals.
var programs = map[string]func(){
	"call":              withConfig(snippetCall),
	"done":              withConfig(snippetDone),
	"reject":            withConfig(snippetReject),
	"stream":            withClient(snippetStream),
	"envelope":          withClient(snippetEnvelope),
	"hand-over":         withClient(snippetHandOver),
	"processor":         snippetProcessor,
	"connector":         snippetConnector,
	"example call":      exampleClientCall,
	"example stream":    exampleStream,
	"example blocking":  exampleBlocking,
	"example push":      exampleStreamPush,
	"example main":      exampleMain,
	"example processor": exampleProcessor,
}

func initSite(t *testing.T, upstream string, flags ...string) *site {
	s := newSite(t)
	s.init(upstream, flags...)
	return s
}

func (s *site) init(upstream string, flags ...string) {
	s.output(s.understudy(append([]string{"init", s.dir, "--network", "lo", "--upstream", upstream}, flags...)...))
}

// awaitRejection calls until the body is rejected for that reason, since a setting
// may reach the primary just after its write is confirmed.
func (s *site) awaitRejection(client *terminal.Client, body, reason string) {
	s.Helper()
	lan.Eventually(s, 20*time.Second, "a rejection with "+reason, func() bool {
		_, err := client.Call(s.ctx, []byte(body), nil)
		return errors.Is(err, terminal.ErrRejected) && strings.Contains(err.Error(), reason)
	})
}

func TestTheLibrariesPage(t *testing.T) {
	s := initSite(t, "127.0.0.1:6910")
	s.startMembers("processor")
	s.start(s.program("reject"))
	s.awaitHealth()
	s.expect(s.program("call"), "done\n")
	s.expect(s.program("stream"), "1 replied: done\n2 replied: done\n")

	client := s.dial("desk-7")
	s.awaitRejection(client, "", "empty")
	s.output(s.understudy("settings", "set", "app.banned", "XYZ"))
	s.awaitRejection(client, "buy XYZ", "that symbol is banned")
	s.output(s.understudy("settings", "set", "halt", "true"))
	s.awaitRejection(client, "buy 100", "halted")
	_, err := client.Call(s.ctx, []byte("cancel 17"), nil)
	s.check(err)
}

func TestTheExamples(t *testing.T) {
	s := initSite(t, "127.0.0.1:6911")
	s.expect(s.program("example processor"), "rewrite: desk-7 buy 100\nexempt pass\nreject: empty\n")
	s.startMembers("example main")
	s.start(s.program("example blocking"))
	s.awaitHealth()
	s.expect(s.program("example call"), "it ran: desk-7 said buy 100\n")
	s.expect(s.program("example stream"), "1 replied: desk-7 said buy 100\n2 replied: desk-7 said sell 40\n")
	s.output(s.understudy("settings", "set", "app.banned", "XYZ"))
	s.awaitRejection(s.dial("desk-7"), "buy XYZ", "that symbol is banned")
}

func TestTheExampleOfEvents(t *testing.T) {
	s := initSite(t, "127.0.0.1:6912")
	s.startMembers("")
	s.start(s.program("example push"))
	stream, err := s.dial("desk-7").Open(s.ctx)
	s.check(err)
	_, err = stream.Send(s.ctx, order1)
	s.check(err)
	if got := strings.Join(s.receive(stream, 2), ", "); got != "1 replied: accepted, 0 event: filled" {
		t.Errorf("got %s", got)
	}
}

func TestTheQuorumPage(t *testing.T) {
	s := initSite(t, "127.0.0.1:6913", "--quorum", "a=127.0.0.1:6920,b=127.0.0.1:6922,c=127.0.0.1:6924")
	s.startMembers("")
	s.expect(s.program("hand-over"), "1 accepted: \n2 accepted: \n")
	s.start(s.program("done"))
	s.expect(s.program("call"), "done\n")
}

func TestAnEnvelope(t *testing.T) {
	s := newSite(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // A short body fails the comparison below.
		w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, "%s %s %s %s", r.Method, r.URL, r.Header.Get("Idempotency-Key"), body)
	}))
	defer server.Close()
	s.init(server.URL)
	s.startMembers("")
	s.awaitHealth()
	s.expect(s.program("envelope"), "\x00http1 201\nContent-Type: application/json\n\n"+`POST /charges?expand=card till-7-sale-1 {"cents":450}`)
}

func TestAConnectorOfYourOwn(t *testing.T) {
	s := initSite(t, "http://127.0.0.1:6914")
	file, err := os.ReadFile(s.path())
	s.check(err)
	s.check(os.WriteFile(s.path(), []byte(strings.ReplaceAll(string(file), "http://127", "iso8583://127")), 0o600))
	s.startMembers("connector")
	s.awaitHealth()
	reply, err := s.dial("till-7").Do(s.ctx, terminal.Request{Key: "sale-1", Body: []byte("450")}, nil)
	if err != nil || string(reply) != "450 under sale-1" {
		t.Errorf("got %q, %v", reply, err)
	}
}
