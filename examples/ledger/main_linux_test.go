package main

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/test/lan"
)

const asProgram = "LEDGER_TEST_AS_PROGRAM"

// The test binary doubles as the program, which saves building it.
func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	lan.Main(m)
}

func TestTheMoneyAddsUpOnRealProcesses(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(self)
	cmd.Env = []string{asProgram + "=1", "TMPDIR=" + t.TempDir()}
	p := lan.New(t).Host("h").StartCmd(cmd)
	if code := p.Wait(150 * time.Second); code != 0 {
		t.Fatalf("exit code %d:\n%s%s", code, p.Stdout(), p.Stderr())
	}
	t.Log(p.Stdout())
	for _, want := range []string{
		`(?s)(kill -9.*){5}`, `member add`, `\d{3}  transfers`, `\d  captures`, `\d  repeated under the same key`,
		`\d  rejected: over the largest payment`, `\d  rejected: over the account's limit`,
		`the accounts hold the 600000 cents that were paid in`,
	} {
		if !regexp.MustCompile(want).MatchString(p.Stdout()) {
			t.Errorf("it does not print %q", want)
		}
	}
}

func TestTheAuditFindsAPaymentThatNobodyWasToldOf(t *testing.T) {
	_, ana, ben := openBank(t)
	trade := trade{customers: []*customer{ana, ben}, opening: 100}
	if err := trade.audit(t.Context()); err != nil {
		t.Fatal(err)
	}
	wantReceipt(t, ana, "", order{Verb: "transfer", To: "ben", Cents: 1}, receipt{Balance: 99})
	if err := trade.audit(t.Context()); err == nil || !strings.Contains(err.Error(), "the audit failed") {
		t.Errorf("the audit ended with %v", err)
	}
}
