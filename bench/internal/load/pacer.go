package load

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// MinPause is the least time between a paced sender's wake-ups. Without it a
// high rate would spin on a core that the contender needs. The wait that it
// causes counts as latency, for every contender alike.
const MinPause = 50 * time.Microsecond

// A pacer holds a fixed schedule, however late the sender runs. It sleeps on a
// timerfd because an idle Go process rounds its own timers up to a millisecond.
type pacer struct {
	step  float64 // Requests are so many nanoseconds apart.
	now   func() time.Duration
	start time.Duration
	woke  time.Duration
	fd    int
	timer *os.File
}

func newPacer(rate float64, now func() time.Duration) (*pacer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	return &pacer{step: float64(time.Second) / rate, now: now, start: now(), fd: fd, timer: os.NewFile(uintptr(fd), "timerfd")}, nil
}

func (p *pacer) close() { _ = p.timer.Close() }

func (p *pacer) dueAt(number uint64) time.Duration {
	return p.start + time.Duration(float64(number)*p.step)
}

// wait sleeps until that request is due, and returns how many are due from it on.
func (p *pacer) wait(number uint64) (int, error) {
	due := p.dueAt(number)
	if pause := max(due, p.woke+MinPause) - p.now(); pause > 0 {
		if err := unix.TimerfdSettime(p.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(pause))}, nil); err != nil {
			return 0, os.NewSyscallError("timerfd_settime", err)
		}
		var expirations [8]byte
		if _, err := p.timer.Read(expirations[:]); err != nil {
			return 0, err
		}
	}
	p.woke = p.now()
	return 1 + int(float64(p.woke-due)/p.step), nil
}
