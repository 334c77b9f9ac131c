// Package sim runs a whole cluster from one seed: the real machines, codec,
// packing and seal, on a made-up network and clock.
//
// A run has three acts. In the storm, the seed's mix of faults strikes while
// terminals send. Then the faults stop but some damage stays, and every request
// must get its outcome from one stable primary. Then all is mended, and that must
// change nothing. The promises are checked at every delivery and every result.
//
// # What a seed does
//
// The seed picks a pair, or a quorum of one, three or five under either ack; the number of
// terminals, streams and arbiters; windows, MTU and bodies up to 1 MiB; and whether there are
// rewrites, events, a journal, named streams, a connector, hand-overs, or operators writing
// settings. Further seeds run a quorum with a service or a connector, whose snapshots are
// saved, copied and restored often.
//
// It injects loss, duplicates, reordering, delay, full sockets, one-way cuts, paths that drop
// large datagrams, played-back datagrams and operators' commands. Any party may pause or
// restart. Clocks run 10% fast or slow, and stand an hour apart. Disks fail, rot, and lose
// unsynced writes. The upstream or a quorum's node may come back empty.
//
// # What is checked at each step
//
// No request runs out of order, after its rejection, or twice without the flag; on a name or
// under a key, not even after a lost journal. No outcome is wrong. Events come once and in
// order. Queues stay within their limit, and datagrams within the MTU. A halt holds. No two
// nodes commit different entries, or have different replicas after one. The data path's
// invariants hold: pools count the bytes that rings hold, paths count the bytes in flight,
// flags match queues, and cursors are in order.
//
// # What is checked at the end
//
// With the faults over but some damage left, every request gets its outcome from one stable
// primary, and every accepted one has run or been kept as a dead letter. Mending the rest swaps
// nothing. Settings converge, and closed streams leave nothing behind. A quorum that is then
// restored from a backup, or emptied, notices that. A service with a planted difference stops
// just where a majority outvotes it.
//
// A run of 3,000 seeds or more also fails if none reached some rare state, such as two
// primaries at once. By default, a few hundred further seeds run for each of FIX, Service and
// QuorumConnector.
//
// # Sabotage, stories and fuzzing
//
// The sabotage test shows that the checks can fail. It breaks one rule at a time, such as "a
// ticket is never issued twice", in a build overlay, and requires a seed to notice. Without
// -sabotage it checks only that its edits still fit the source.
//
// Stories show the rules one at a time. Each is a script, such as "kill a", with the transcript
// that it must produce. Those in testdata/stories cover a pair's roles, the arbiter and a
// quorum, and those in queues/testdata cover loss repair. The stories_test.go beside them lists
// the commands. To add one, write its commands, run "go test -run Stories -rewrite" in that
// package, and read what it recorded.
//
// Decoders have fuzz targets, which "go test -list Fuzz ./..." names. This one feeds garbled
// records to a whole running cluster:
//
//	go test ./internal/test/sim -run '^$' -fuzz BelowTheSeal
package sim
