// Package faults is the fault suite, and has only tests. They run the real
// binary, each member on its own host of a namespace LAN, break something under
// load, and audit the upstream's own output and every reply.
//
// By default the cluster has a slow beat, so that a busy machine causes no swap
// of its own, and times are printed but not judged. On a quiet machine,
//
//	go test -C internal/test/faults -strict
//
// runs the tests one at a time and at full length, with the default settings,
// and holds them to their limits.
package faults
