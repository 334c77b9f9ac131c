//go:build !linux

package demo

import "syscall"

// childAttributes keeps Ctrl-C from a child, which the demo stops itself.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
