package journal

import "sync/atomic"

const (
	// queueSlots covers the turns that a busy loop makes during a slow sync.
	queueSlots = 1024
	// poolBytes caps the memory kept in idle buffers.
	poolBytes = 16 << 20
)

// A Writer appends to a Log on its own goroutine. One goroutine, the producer,
// calls its methods; only Close and Abandon wait.
type Writer struct {
	log    *Log
	notify func(Number, error)
	wake   chan struct{}
	exited chan struct{}

	// Always: recycled <= written <= submitted <= recycled+queueSlots. The slots
	// in [written, submitted) are the writer's, and the others the producer's.
	slots     [queueSlots]Batch
	submitted atomic.Uint64
	written   atomic.Uint64

	// Only the producer uses these.
	recycled uint64
	backlog  int
	pool     [][]byte
	pooled   int // It sums the capacities in pool.
	stopped  bool
}

// NewWriter takes over appending to log, and closing it.
//
// The Writer's goroutine calls notify after each sync, with the number up to
// which batches are durable. If the log fails, it calls notify a last time,
// with the error and the same number as before. notify must not wait for the
// producer: it should store its arguments and wake the producer's loop.
func NewWriter(log *Log, notify func(durable Number, err error)) *Writer {
	w := &Writer{log: log, notify: notify, wake: make(chan struct{}, 1), exited: make(chan struct{})}
	log.background = true
	log.makeSpare()
	go w.run()
	return w
}

// Submit hands b over, unless it is empty, and leaves it as the next batch,
// with a recycled buffer. If the queue is full it reports false and leaves b
// alone: keep adding to it, and submit it again after the next notify.
func (w *Writer) Submit(b *Batch) bool {
	if b.Empty() {
		return true
	}
	w.recycle()
	n := w.submitted.Load()
	if n-w.recycled == queueSlots || w.stopped {
		return false
	}
	var buf []byte
	if last := len(w.pool) - 1; last >= 0 {
		buf, w.pool[last], w.pool = w.pool[last], nil, w.pool[:last]
		w.pooled -= cap(buf)
	}
	w.backlog += b.Size()
	w.slots[n%queueSlots] = b.cutInto(buf)
	w.submitted.Store(n + 1)
	select {
	case w.wake <- struct{}{}:
	default:
	}
	return true
}

// Backlog is the number of bytes submitted and not yet durable.
func (w *Writer) Backlog() int {
	w.recycle()
	return w.backlog
}

func (w *Writer) recycle() {
	for written := w.written.Load(); w.recycled < written; w.recycled++ {
		slot := &w.slots[w.recycled%queueSlots]
		w.backlog -= slot.Size()
		if size := cap(slot.data); size > 0 && w.pooled+size <= poolBytes {
			w.pool = append(w.pool, slot.data)
			w.pooled += size
		}
		slot.data = nil
	}
}

func (w *Writer) run() {
	defer close(w.exited)
	var (
		waiting []Batch
		durable Number
	)
	for range w.wake {
		for w.written.Load() < w.submitted.Load() {
			from := w.written.Load()
			waiting = waiting[:0]
			for i, to := from, w.submitted.Load(); i < to; i++ {
				waiting = append(waiting, w.slots[i%queueSlots])
			}
			n := w.log.group(waiting)
			if err := w.log.Append(waiting[:n]...); err != nil {
				w.notify(durable, err)
				return
			}
			durable = waiting[n-1].Number()
			clear(waiting)
			w.written.Store(from + uint64(n))
			w.notify(durable, nil)
		}
	}
}

// Close makes all that was submitted durable, and then last, the producer's
// batch, without a notify. Then it records a clean stop. It returns the error
// that ended the log, if any.
func (w *Writer) Close(last *Batch) error {
	w.stop()
	if !last.Empty() {
		_ = w.log.Append(last.Cut()) // The error is final, so Close returns it.
	}
	return w.log.Close()
}

// Abandon finishes what was submitted, but records no clean stop.
func (w *Writer) Abandon() error {
	w.stop()
	return w.log.Abandon()
}

func (w *Writer) stop() {
	if !w.stopped {
		w.stopped = true
		close(w.wake)
	}
	<-w.exited
}
