package proxy

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/understudy-ha/understudy/terminal"
)

func TestARejectionNamesItsCause(t *testing.T) {
	w := httptest.NewRecorder()
	failure(&terminal.RejectedError{Cause: terminal.CauseKeyReused}).write(w)
	if !strings.Contains(w.Body.String(), `"cause":"key-reused"`) {
		t.Errorf("it answered %s", w.Body)
	}
}
