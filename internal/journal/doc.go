// Package journal is a crash-safe log of opaque entries. It has three layers:
//
//   - A [Batch] is a plain value that a state machine fills with entries.
//   - A [Log] makes batches durable, synchronously, in a [Dir]: a real
//     directory ([OpenDir]) or the simulator's faulty one (package simdisk).
//   - A [Writer] runs a Log on its own goroutine, so that a network loop never
//     waits for the disk.
//
// # What the owner does
//
//  1. [OpenDir], then [Open]. Any error is fatal; none is cured by retrying.
//  2. Rebuild its state with [Log.Replay], and consult [Log.LastStop].
//  3. Add entries to one Batch, noting [Batch.Number] beside whatever must
//     wait for them.
//  4. At the end of each turn, pass the batch to [Writer.Submit] (or
//     [Batch.Cut] it and [Log.Append] that). Release what waited once its
//     number is durable. Take less work while [Writer.Backlog] is high.
//  5. Bound the log with [Batch.Checkpoint] or [Batch.DropBefore].
//  6. Close. Only that makes the next Open report a clean stop.
//
// A batch survives whole or not at all, and never without those before it. A
// failed write or sync is final for the Log, because the kernel may have
// thrown the data away and a second sync would succeed regardless.
//
// # On disk
//
// The file "manifest" holds the versions and names the first and last segment.
// A segment is filled with zeros and synced before use, so that a commit
// changes no metadata. A commit is one frame: a header, the entries of one or
// more batches, and padding to a 512-byte sector, under CRC-32C. A frame is
// written only after the one before it was synced. Numbers are little-endian.
//
// # Torn or damaged
//
// A crash can therefore affect the last frame alone, and leaves each of its
// sectors either written or still zero, in any combination. Open discards a
// last frame only if it looks just like that: no later frame exists, and it
// has more all-zero sectors than its header says it was written with, or the
// header's own sector is all zeros. Everything else is a [*DamageError], and
// Open then changes nothing: a flipped bit in the last frame as in any other,
// a zeroed sector before the last frame, and a file that is missing, cut
// short, or from another journal.
//
// These cases cannot be told apart:
//
//   - Synced sectors at the very end of the log that read back as zeros look
//     like a write that never finished. This takes a zeroed sector in the last
//     frame, or the zeroing of every frame header from some point of the last
//     segment on, as when a disk lies about syncing. The stop is then reported
//     as [Crashed], unless the zeros begin exactly where an earlier run closed
//     cleanly and cover all that followed.
//   - A directory that was put back whole to an earlier state looks like that
//     state, and so does a last segment put back to an earlier copy of itself.
//     An emptied directory looks [Fresh].
//   - A sector that a crash left half written, which disks promise not to do,
//     looks like damage and is reported as such.
package journal
