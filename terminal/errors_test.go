package terminal_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/test/inproc"
	"github.com/understudy-ha/understudy/terminal"
)

func TestDialTimeoutReadsAsItsCause(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := terminal.Dial(ctx, inproc.Config(t), terminal.Options{})
	wantError(t, err, "no node answers", context.DeadlineExceeded)
	if strings.Contains(err.Error(), "context") {
		t.Errorf("noise in %q", err)
	}
}
