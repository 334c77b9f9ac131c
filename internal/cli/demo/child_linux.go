package demo

import "syscall"

// childAttributes keeps Ctrl-C from a child, which the demo stops itself, and
// has the kernel kill it if the demo is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
