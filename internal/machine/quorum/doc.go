// Package quorum is the state machine of one node of a quorum. Like the machines
// under internal/machine, it has no sockets, clocks, goroutines or logs.
// docs/quorum.md has the promises, and format.go the formats.
//
// A request's journey: the leader's relay takes it in and checks it, as in a pair
// (terminals.go). The leader, which is the relay's sink, proposes it in a run with
// others (propose.go). Raft copies the entry to the other nodes (consensus.go,
// peer.go, log.go), and once it is committed each notes where the run lies
// (state.go). The request is now accepted. The leader reads it back from the log
// and sends it to the upstream, on a stream that the quorum owns (upstream.go).
// The log is the backlog: an entry goes once all its runs are done (compact.go).
// A hand-over that fails stays in it as a dead letter (keep.go, letters.go).
// A stream that claims a name is owed less than others (named.go).
//
// A small entry goes at once only to the quickest majority, and to the rest within a
// millisecond (thrift.go). Each node sends a heartbeat every beat (heartbeat.go). When the
// leader falls silent, or is proved dead, the others elect one (election.go, death.go,
// role.go).
//
// An upstream is one of three backends (backend.go). With the other two, every node feeds the
// committed entries to a replica of its own (replay.go, and package replica). The leader logs
// the time, the limits and the settings, so that all replicas decide alike, and passes its own
// replica's answers on (serve.go).
//
//   - With a service, each replica runs each request (hosted.go).
//   - With a connector, the leader commits that a request may start, calls the server, and
//     commits the outcome (dispatch.go, settle.go). A former leader reports the calls that it
//     still had (calls.go) to the next (inherit.go).
//
// Each node saves its replica now and then as an image, so that its log can be cut (image.go).
// One whose log begins too late copies another's (fetch.go). The nodes compare digests of their
// outcomes, to find a replica that has gone wrong (agreement.go).
//
// The upstream remembers how far the quorum has come, so that lost state is not
// taken for a fresh start (witness.go, history.go, found.go). A log that has lost its
// majority, or comes from a backup, becomes a new quorum (refound.go, backup.go, rival.go).
//
// What the driver does:
//
//  1. [New], then [Machine.Recover] with the journal, before anything else.
//  2. After each Advance: stop if [Machine.Err] says so, submit [Machine.Batch] if
//     [Machine.BatchDue], and read any [Machine.NextPage] away from the loop.
//  3. Report back with [Machine.Durable] and [Machine.Paged], and Advance again.
//  4. Close the journal with the batch. Only that counts as a clean stop.
package quorum
