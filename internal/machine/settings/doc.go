// Package settings is the leaderless key-value store that nodes and arbiters
// keep, so that traffic can be halted even with no primary. A [Store] is one
// member's part of it, a state machine with no I/O.
//
// # A write
//
//  1. The member that takes it asks all for their clocks. With answers from a
//     majority it stamps the write above those and its own wall clock.
//  2. It proposes that version. Each member stages it, persists its stamp as a
//     floor for its clock, and then echoes it to all.
//  3. A member that has echoes from a majority persists the version. Then the
//     version is live there, and the member tells all, who do likewise.
//  4. The write is confirmed once it, or a later version of its key, is live at
//     a majority that includes the member that took it.
//
// That is two and a half round trips and two syncs. Echoes alone could not
// confirm a write: a staged version is dropped when its lifetime ends or its
// member restarts, so a crash could then lose it.
//
// # Promises
//
// Whatever the wall clocks say, and while no member loses its disk:
//
//   - What a member shows for a key never goes back, restarts included. A
//     delete leaves a tombstone for good, so the old value cannot return.
//   - A write outranks every version that was live anywhere when it began, and
//     so every write confirmed by then.
//   - Writes taken by one run of one member rank in the order taken.
//   - A write ends within its lifetime. One that is not confirmed may still
//     take effect. It ranks below writes that begin after it has ended, unless
//     the network delays a record by more than a quarter of the lifetime.
//   - Members that hear each other converge. Each sends an 8-byte digest four
//     times a second, and pulls what differs from a member whose digest does.
//
// # Limits
//
// A value has at most [MaxValue] bytes and a name in a key [wire.MaxName], so
// that a record fits the smallest MTU. A member refuses a write that adds a key
// once it holds [MaxKeys] of that kind (such as block or app), tombstones
// included; halt and existing keys can always be written. Writes that race
// through different members may each take the last place, and all succeed: to
// refuse a live version would keep members apart for good. Beyond a further
// quarter of MaxKeys nobody stages a new key, which bounds what members that
// are behind can add.
//
// # What the caller does
//
//  1. Open a journal of the store's own with [JournalOptions], call [New], and
//     pass [Store.Restore] to the journal's Replay.
//  2. Keep one [Output] for the Store's whole life, and call the Store from one
//     goroutine.
//  3. Pass each control record for which [Owns] holds to [Store.Receive], with
//     the name of the member that provably sent it. Played-back records must
//     not get this far.
//  4. Call [Store.Tick] when [Store.Deadline] comes; any call may move that.
//  5. After any call, or once a turn: send the Outbox to all members (in quorum
//     mode, a copy to each); hand the Batch to the journal; answer and clear
//     Results; log and clear Changes; give the relay the
//     [Store.Snapshot]. No record need wait for the disk.
//  6. Report each sync with [Store.Durable]. If the journal fails, discard the
//     batches: the Store then confirms nothing, but its Snapshot keeps up.
//  7. Call [Store.Set] or [Store.Delete] once for each command, however often
//     the command is resent. Show their errors to the operator as they are.
//  8. Change the members with [Store.SetMembers], by one name at a time, and
//     make no further change until [Store.Synced].
package settings
