package daemon

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/test/notifytest"
)

func TestATimeoutIsExtendedOnlyByProgress(t *testing.T) {
	const extension = "EXTEND_TIMEOUT_USEC="
	systemd := notifytest.Listen(t)
	t.Setenv("NOTIFY_SOCKET", systemd.Path)
	var progress atomic.Uint64
	defer extendTimeout(t.Context(), progress.Load)()
	progress.Add(1)
	systemd.Await(extension)
	if n := systemd.Count(extension, 1200*time.Millisecond); n > 0 {
		t.Errorf("%d extensions with no progress", n)
	}
}
