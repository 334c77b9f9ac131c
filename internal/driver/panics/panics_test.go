package panics

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rs/zerolog"
)

func TestAPanicReachesStandardErrorUnlessTheLogTakesIt(t *testing.T) {
	var logged strings.Builder
	for name, c := range map[string]struct {
		log    zerolog.Logger
		stderr bool
	}{
		"no logger": {zerolog.Logger{}, true},
		"Nop":       {zerolog.Nop(), true},
		"fatal":     {zerolog.New(&logged).Level(zerolog.FatalLevel), true},
		"a logger":  {zerolog.New(&logged), false},
	} {
		logged.Reset()
		written := onStderr(t, func() {
			r := NewReporter(c.log)
			for range 10 {
				r.Event("card 4111").Msg("it panicked")
			}
		})
		got, other := logged.String(), written
		if c.stderr {
			got, other = other, got
		}
		if strings.Count(got, "it panicked") != 3 || !strings.Contains(got, "panics_test.go") || strings.Contains(got, "card") || other != "" {
			t.Errorf("%s: the log has %q, and standard error %q", name, &logged, written)
		}
	}
}

func onStderr(t *testing.T, run func()) string {
	file, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	stderr := os.Stderr
	os.Stderr = file
	run()
	os.Stderr = stderr
	written, err := os.ReadFile(file.Name())
	if err != nil {
		t.Fatal(err)
	}
	return string(written)
}
