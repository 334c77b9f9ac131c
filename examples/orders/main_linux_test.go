package main

import (
	"os"
	"os/exec"
	"regexp"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/test/lan"
)

const asProgram = "ORDERS_TEST_AS_PROGRAM"

// The test binary doubles as the program, which saves building it.
func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	lan.Main(m)
}

func TestOrdersSurviveAKilledPrimary(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(self)
	cmd.Env = []string{asProgram + "=1", "TMPDIR=" + t.TempDir()}
	p := lan.New(t).Host("h").StartCmd(cmd)
	if code := p.Wait(90 * time.Second); code != 0 {
		t.Fatalf("exit code %d:\n%s%s", code, p.Stdout(), p.Stderr())
	}
	t.Log(p.Stdout())
	for _, want := range []string{
		`kill -9`, ` 50  over the largest quantity`, ` 50  its deadline had passed`, `\d  over the position limit`,
		` 1  traffic is halted: market closed`, `\d{5}  accepted: lost 0, doubled 0`, `\d{5}  filled: lost 0, doubled 0`,
		` 1  cancelled: lost 0`, `\d\d  cancelled-on-disconnect: lost 0`,
	} {
		if !regexp.MustCompile(want).MatchString(p.Stdout()) {
			t.Errorf("it does not print %q", want)
		}
	}
}

func TestTheAuditFindsFaults(t *testing.T) {
	desk := book{{filled, 1}: 1, {filled, 2}: 2, {filled, 3}: 1, {filled, 4}: 1, {accepted, 9}: 1}
	exchange := book{{filled, 1}: 1, {filled, 2}: 1, {filled, 3}: 2, {filled, 5}: 1}
	if got, want := compare(desk, exchange, filled), (tally{agreed: 1, lost: 2, doubled: 2}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
