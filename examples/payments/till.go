package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"time"
)

// curl returns the command that posts a sale. The key names the sale, so it is
// the same after a retry, a restart of the proxy or a reboot of the till.
func curl(proxy string, s sale) []string {
	return []string{"curl", "-q", "--silent", "--fail", "--noproxy", "*",
		"--header", fmt.Sprintf("Idempotency-Key: sale-%d", s.Number),
		"--header", "Content-Type: application/json",
		"--data", fmt.Sprintf(`{"sale":%d,"cents":%d}`, s.Number, s.Cents),
		"http://" + proxy + "/charges"}
}

// ring posts a sale until it has the receipt, and returns how often it tried again.
func ring(ctx context.Context, proxy string, s sale) (r receipt, retries int, err error) {
	args := curl(proxy, s)
	for ; ; retries++ {
		out, err := exec.CommandContext(ctx, args[0], args[1:]...).Output()
		if err == nil {
			err = json.Unmarshal(out, &r)
			return r, retries, err
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return r, retries, fmt.Errorf("sale %d has no receipt: curl: %w", s.Number, err)
		}
	}
}
