package facts

// This file specifies how facts travel and are stored, in the notation of docs/protocol.md. A
// fact's first byte is its [Kind]. The format.go of its package has the rest: idempotency for
// kind 1, receiver for kind 2, and fix for kinds 3 and 4.
//
// # On the wire
//
// With a connector there is no upstream, so a pair's nodes use the confirm group for facts.
// Each is one item of a two-way channel of segments, addressed to the other node's process. The
// stream and the ticket are zeros. "Acked outcomes" is the last item that the sender has read,
// and "acked events" the last of its own that it no longer holds.
//
// A new process, or one that has fallen 8 MiB or 16,384 items behind, is sent every fact again.
// A fact that must not die with its sender also goes at once, as the body of a record of kind
// 19.
//
// An item whose first byte is 0 is a note, which is no fact and is not stored. It tells the
// primary of an epoch that it now has all the sender's facts.
//
//	0, epoch var, calls still running bool
//
// # On disk
//
// A connector's journal is "facts" in its node's state directory, with the format "understudy
// facts", version 4. Earlier versions only lack some sorts of fact. It has one type of entry,
// which the upstream's journal uses too.
//
//	3, when it was written in Unix seconds var, the fact
//
// Either journal is compacted by writing the facts that are still kept again, a step for each
// sync, and then dropping all that came before.
