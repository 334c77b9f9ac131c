package flags

import (
	"bytes"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
)

const (
	logBacklog    = 4096
	flushPatience = time.Second
)

// A logQueue never blocks or fails, whatever becomes of the log's reader. It drops
// the lines that do not fit, and says how many once the reader is back.
type logQueue struct {
	lines   chan logLine
	dropped atomic.Uint64
}

type logLine struct {
	level   zerolog.Level
	text    []byte
	flushed chan struct{} // If it is set, this is no line, and it is closed in its turn.
}

func newLogQueue(out zerolog.LevelWriter) *logQueue {
	q := &logQueue{lines: make(chan logLine, logBacklog)}
	go func() {
		for line := range q.lines {
			if n := q.dropped.Swap(0); n > 0 {
				_, _ = out.WriteLevel(zerolog.WarnLevel, fmt.Appendf(nil, `{"level":"warn","lines":%d,"message":"the log was not read, and lost lines"}`+"\n", n))
			}
			if line.flushed != nil {
				close(line.flushed)
				continue
			}
			_, _ = out.WriteLevel(line.level, line.text) // There is nowhere to report a failure.
		}
	}()
	return q
}

func (q *logQueue) Write(p []byte) (int, error) { return q.WriteLevel(zerolog.NoLevel, p) }

func (q *logQueue) WriteLevel(level zerolog.Level, p []byte) (int, error) {
	select {
	case q.lines <- logLine{level: level, text: bytes.Clone(p)}:
	default:
		q.dropped.Add(1)
	}
	return len(p), nil
}

// flush waits a while for the lines so far to be written.
func (q *logQueue) flush() {
	flushed, late := make(chan struct{}), time.After(flushPatience)
	select {
	case q.lines <- logLine{flushed: flushed}:
	case <-late:
		return
	}
	select {
	case <-flushed:
	case <-late:
	}
}
