package rig

import (
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

// A Part is the job that a process has in a system. Rows of the table match
// contenders' processes by it.
type Part string

// A JetStream leader is its primary, and both followers are backups.
const (
	Terminal Part = "terminal"
	Proxy    Part = "proxy"
	Primary  Part = "primary"
	Backup   Part = "backup"
	Upstream Part = "upstream"
	Arbiter  Part = "arbiter"
)

// Parts lists every part, in the order of the table.
var Parts = []Part{Terminal, Proxy, Primary, Backup, Upstream, Arbiter}

// A System is a contender, running and ready for load.
type System struct {
	// Servers has every process but the terminals, each on its own host.
	Servers map[Part][]*lan.Process
	// Terminal returns the command line of a load process.
	Terminal func(load.Plan) []string
}

// Usage is what processes have consumed.
type Usage struct {
	CPU    time.Duration // It includes the kernel's work on the processes' behalf.
	User   time.Duration // It is coarse, since the kernel samples it at each tick.
	Frames uint64        // Their hosts sent so many.
}

func (u Usage) since(before Usage) Usage {
	return Usage{u.CPU - before.CPU, u.User - before.User, u.Frames - before.Frames}
}

// Used adds up what the processes have consumed since they started.
func Used(t lan.T, processes ...*lan.Process) (u Usage) {
	const userHz = 100
	for _, p := range processes {
		proc := inspect(t, p)
		stat, err := proc.Stat()
		Must(t, err)
		devices, err := proc.NetDev()
		Must(t, err)
		// This is the id that clock_getcpuclockid(3) would return. Unlike stat, that clock is exact.
		var cpu unix.Timespec
		Must(t, unix.ClockGettime(int32(^p.Pid()<<3|2), &cpu))
		u.CPU += time.Duration(cpu.Nano())
		u.User += time.Duration(stat.UTime) * time.Second / userHz
		u.Frames += devices[lan.Interface].TxPackets
	}
	return u
}

// Resident returns the memory of the largest of the processes in bytes, now and at its peak.
func Resident(t lan.T, processes ...*lan.Process) (now, peak uint64) {
	for _, p := range processes {
		status, err := inspect(t, p).NewStatus()
		Must(t, err)
		now, peak = max(now, status.VmRSS), max(peak, status.VmHWM)
	}
	return now, peak
}

func inspect(t lan.T, p *lan.Process) procfs.Proc {
	if p.Exited() {
		t.Fatalf("a process ended early: %s", p.Stderr())
	}
	proc, err := procfs.NewProc(p.Pid())
	Must(t, err)
	return proc
}
