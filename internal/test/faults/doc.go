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
// and holds them to their limits: 150 ms for a gap, 500 ms where a working primary or an
// arbiter must be replaced first, and 20 ms for a halt. It runs 200 failovers in a row, and
// needs -timeout 20m.
//
// TestOKMeansThatThePrimaryMayDie causes seeded cuts, loss and silent groups (-health-seed N),
// and kills the primary whenever status stays ok. Requests must then flow again with the fault
// still in place.
//
// The tests need Linux, ip and nft, and root or user namespaces. Without those they skip, or
// fail if CI is set.
package faults
