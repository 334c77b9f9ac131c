package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/cli/flags"
	"github.com/understudy-ha/understudy/upstream"
)

func upstreamCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "upstream",
		Short: "Run a reference upstream that echoes each body",
	}
	out := cmd.Flags().String("out", "", "append each body and a newline to `FILE` before replying; - is standard output")
	state := cmd.Flags().String("state", "", "keep a journal in `DIR`, so that streams survive a restart and can be resumed")
	monitoring := flags.AddMonitoring(cmd)
	run := func(ctx context.Context, cfg *config.Config, log zerolog.Logger) (err error) {
		o := upstream.Options{Logger: log, State: *state, Handler: upstream.Async(echo)}
		o.Monitor = new(upstream.Monitor)
		stopMonitoring, err := monitoring.Serve(o.Monitor, log)
		if err != nil {
			return err
		}
		defer stopMonitoring()
		if *out == "" {
			return upstream.Run(ctx, cfg, o)
		}
		file := os.Stdout
		if *out != "-" {
			file, err = openOutput(*out, log)
			if err != nil {
				return fmt.Errorf("--out: %w", err)
			}
		}
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		r := recorder{out: bufio.NewWriterSize(file, 256<<10), stop: stop, log: flags.Unqueued(log)}
		if *state != "" {
			r.sync, err = syncer(file)
			if err != nil {
				return errors.Join(fmt.Errorf("--out: %w", err), file.Close())
			}
		}
		o.Handler, o.Flush = upstream.Async(r.record), r.flush
		return errors.Join(upstream.Run(ctx, cfg, o), r.err, file.Close())
	}
	return flags.AsService(cmd, flags.Service{Check: flags.CheckDataKey, Run: run})
}

// openOutput opens a file to append lines to. A kill -9 can cut a write short, so
// it first ends a half line, which would otherwise run into the next.
func openOutput(path string, log zerolog.Logger) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err == nil && endsMidLine(path) {
		log.Warn().Str("file", path).Msg("the output ends in half a line; starting a new one")
		_, err = file.WriteString("\n")
	}
	return file, err
}

// syncer returns what makes the lines in a file durable, or nil for a pipe or a
// terminal. The file may be new, so its directory is synced first.
func syncer(file *os.File) (func() error, error) {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil, err
	}
	if file == os.Stdout { // Whoever opened it knows its directory.
		return file.Sync, nil
	}
	dir, err := os.Open(filepath.Dir(file.Name()))
	if errors.Is(err, os.ErrPermission) { // A directory that others manage may let us write a file and not list it.
		return file.Sync, nil
	}
	if err != nil {
		return nil, err
	}
	return file.Sync, errors.Join(dir.Sync(), dir.Close())
}

func endsMidLine(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	var last [1]byte
	_, err = file.ReadAt(last[:], info.Size()-1)
	return err == nil && last[0] != '\n'
}

func echo(_ context.Context, d *upstream.Delivery, r upstream.Responder) { r.Reply(d.Body) }

// A recorder echoes each body once it has been written out.
type recorder struct {
	out *bufio.Writer
	// sync is set with a journal, which must not confirm a line that a power cut could take.
	sync    func() error
	waiting []recorded
	err     error // It is why the recorder stopped.
	stop    func()
	log     zerolog.Logger
}

type recorded struct {
	body []byte
	upstream.Responder
}

func (r *recorder) record(_ context.Context, d *upstream.Delivery, responder upstream.Responder) {
	if d.Redelivered && d.Once && !d.Retried {
		responder.Unknown("its line may have been written before a crash, and was not written again")
		return
	}
	if d.Redelivered {
		r.log.Warn().Str("stream", d.Stream.ID()).Uint64("seq", d.Seq).Msg("redelivered: the output may have this line twice")
	}
	// The writer keeps its first error for flush.
	if len(d.Body) >= r.out.Available() {
		_ = r.out.Flush() // This keeps a line from being split between two writes.
	}
	_, _ = r.out.Write(d.Body)
	_ = r.out.WriteByte('\n')
	r.waiting = append(r.waiting, recorded{d.Body, responder})
}

func (r *recorder) flush() {
	err := cmp.Or(r.err, r.out.Flush()) // After a failed sync, a later one proves nothing.
	if err == nil && r.sync != nil {
		err = r.sync()
	}
	for _, w := range r.waiting {
		if err == nil {
			w.Reply(w.body)
		} else {
			w.Unknown("the upstream could not write its output") // Some of it may have been written.
		}
	}
	clear(r.waiting)
	r.waiting = r.waiting[:0]
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("--out: %w", err)
		r.stop()
	}
}
