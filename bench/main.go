// Command bench measures Understudy beside a bare relay, NATS and JetStream, on
// a LAN of network namespaces. It needs Linux, ip and nft, but not root.
//
//	go run .                      everything but the soaks
//	go run . -list
//	go run . -run rate,size- -contenders understudy,relay -rounds 1
//	go run . -run shape,stress -rounds 5 -duration 2s
//	go run . -run false-swaps -soak 10m
//	go run . -run targets -baseline /path/to/checkout
//	go run . -run target-call -rounds 1 -profile 5s | sh
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/understudy-ha/understudy/bench/internal/gateway"
	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/bench/internal/score"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

type options struct {
	rounds, repeats int
	messages        int64
	duration, soak  time.Duration
	profile         time.Duration
	out             string
	baseline        gateway.Release
}

// builtEnv tells the copy of this program in the namespace that the baseline is built.
const builtEnv = "UNDERSTUDY_BENCH_BASELINE_BUILT"

func main() {
	rig.PlayRole()

	var o options
	list := flag.Bool("list", false, "list the scenarios and their contenders")
	names := flag.String("run", "", "scenarios or families, with commas between; a name that ends in - is a prefix (default: all but the soaks)")
	who := flag.String("contenders", "", "contenders, with commas between (default: all)")
	flag.IntVar(&o.rounds, "rounds", 0, "turns that each contender takes at a scenario (default: 3, but 1 in the shape and stress families)")
	flag.DurationVar(&o.duration, "duration", 500*time.Millisecond, "length of one measurement, after its warm-up")
	flag.IntVar(&o.repeats, "repeats", 9, "failovers in each failover scenario")
	flag.Int64Var(&o.messages, "messages", 100_000_000, "requests in the memory scenario")
	flag.DurationVar(&o.soak, "soak", 10*time.Minute, "length of a soak")
	flag.StringVar(&o.out, "out", "results", "directory for results.md, results.png and results.json")
	checkout := flag.String("baseline", "", "`directory` with a checkout of another commit, which joins in as the contender baseline")
	flag.DurationVar(&o.profile, "profile", 0, "after each measurement, keep its load up for so long, and print only the perf command that records it")
	flag.Parse()

	chosen, err := choose(*names, *who, *checkout != "")
	switch {
	case flag.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q: name scenarios with -run", flag.Arg(0))
	case o.rounds < 0 || o.repeats < 1 || o.messages < 1 || o.duration <= 0 || o.soak <= 0 || o.profile < 0:
		err = errors.New("-rounds, -repeats, -messages, -duration, -soak and -profile must be above zero")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	if *list {
		for _, s := range scenarios() {
			fmt.Printf("%-9s %-24s %s\n%34s %v\n", s.family, s.name, s.about, "", s.contenders)
		}
		return
	}
	if err := o.prepare(*checkout); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
	os.Exit(lan.WithBinary(func() int {
		if err := benchmark(chosen, o); err != nil {
			fmt.Fprintln(os.Stderr, "bench:", err)
			return 1
		}
		return 0
	}))
}

// prepare makes the directory for the results, and builds any baseline in it. That
// comes before the namespace, since it may have modules to download.
func (o *options) prepare(checkout string) (err error) {
	o.out, err = filepath.Abs(o.out)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(o.out, 0o755); err != nil || checkout == "" {
		return err
	}
	o.baseline = gateway.ReleaseIn(filepath.Join(o.out, "baseline"))
	if os.Getenv(builtEnv) != "" {
		return nil
	}
	if err := o.baseline.Build(checkout); err != nil {
		return fmt.Errorf("-baseline: %w", err)
	}
	return os.Setenv(builtEnv, "yes")
}

func benchmark(chosen []scenario, o options) error {
	r := newRun(o, os.Stderr)
	if err := r.attempt(func(t *trial) { lan.Require(t, "ip", "nft") }); err != nil {
		return err
	}
	var err error
	r.sheet.Setup, err = describe(o)
	if err != nil {
		return err
	}
	began := time.Now()
	for _, s := range chosen {
		r.play(s)
	}
	if o.profile == 0 {
		fmt.Print(r.sheet.Markdown())
	}
	if err := save(r.sheet, o.out); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "\ntook %v; the table, the chart and every sample are in %s\n", time.Since(began).Round(time.Second), o.out)
	if n := len(r.sheet.Failures); n > 0 {
		return fmt.Errorf("failed trials: %d", n)
	}
	return nil
}

func describe(o options) ([]string, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil, err
	}
	cpus, errCPU := proc.CPUInfo()
	kernel, errKernel := proc.SysctlStrings("kernel.osrelease")
	if err := errors.Join(errCPU, errKernel); err != nil {
		return nil, err
	}
	return []string{
		fmt.Sprintf("Command: `%s`", strings.Join(append([]string{"go run ."}, os.Args[1:]...), " ")),
		fmt.Sprintf("Machine: %s, Linux %s, %s. All processes and the switch share %d cores.", cpus[0].ModelName, kernel[0], runtime.Version(), runtime.NumCPU()),
		fmt.Sprintf("Figures are medians over interleaved rounds, of measurements of %v, with %d-byte bodies, unless stated. Every reply is checked.", o.duration, bodySize),
		"A column marked ÷ is Understudy's figure divided by that contender's.",
		"On this LAN the kernel carries a frame to every receiver on its sender's time, and that counts as the sender's CPU.",
	}, nil
}

func save(sheet *score.Sheet, dir string) error {
	var chart bytes.Buffer
	if err := sheet.Chart(&chart); err != nil {
		return err
	}
	samples, err := json.MarshalIndent(sheet, "", "\t")
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "results.md"), []byte(sheet.Markdown()), 0o644),
		os.WriteFile(filepath.Join(dir, "results.png"), chart.Bytes(), 0o644),
		os.WriteFile(filepath.Join(dir, "results.json"), samples, 0o644),
	)
}
