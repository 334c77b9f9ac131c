package connector

import "syscall"

// reservedDescriptors is what the rest of a node may need: its sockets, journals and
// hook, and the dashboard's connections.
const reservedDescriptors = 256

// affordable returns how many of the wanted connections the process can hold, and
// still leave descriptors for the rest of the node. Further requests wait their turn.
func affordable(wanted int) int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return wanted
	}
	allowed := int(min(limit.Cur, 1<<30))
	return min(wanted, max(allowed-reservedDescriptors, allowed/4, 1))
}
