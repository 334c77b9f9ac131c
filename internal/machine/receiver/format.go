package receiver

// This file specifies what the serving end stores and shares, in the notation of
// docs/protocol.md.
//
// # The upstream's journal
//
// Its format is "understudy upstream", version 2. Each entry starts with a type u8.
//
//	1 ticket    the last ticket issued
//	2 stream    ending u8 (0 live, 1 closed, 2 expired, 3 fenced), stream, ticket,
//	            terminal bytes, name bytes, the name's next number at the claim var,
//	            last key bytes, acked outcomes var, acked events var,
//	            may have started up to var;
//	            from version 2: what it is for u8, its end has been reported bool,
//	            events pushed var, the name belongs to the terminal's key bool;
//	            then each new item of the way back, as bytes
//	3 fact      a fact about an idempotency key, as package facts stores it
//	4 key       of a request that may start: its ticket's number var, its own number var,
//	            request id u64, key id (16 bytes), fingerprint u64
//	5 progress  a quorum's, as in package wire
//	6 note      a freed name bytes, its note bytes, when it was left in Unix seconds var,
//	            the terminal that left it bytes, the name's owner bytes
//
// Type 1 begins a new journal, and each checkpoint, which replaces the streams and notes before
// it. A name's owner is empty for the data key.
//
// # A replica's snapshot
//
// It is a list of entries, which package replica frames. Type 32 comes first, then a checkpoint
// as above, then type 33, and then any of types 34 and 35.
//
//	32 replica   the version of the checkpoint's entries var,
//	             the first time that the log gave in Unix nanoseconds var,
//	             nanoseconds since then var, the limits of names, answer bytes and
//	             key bytes var×3, the count of attempts var, digest var,
//	             the log has given no time yet bool, and unless it is 0, its clock's id var
//	33 shares    the limit of names, and then that of unread answers; each is
//	             maximum var, reserve var, count var, and for each holding:
//	             terminal bytes, held var, counted var
//	34 requests  stream, and each of its requests that has yet to start, as bytes
//	35 key       a fact about an idempotency key
//
// # Facts about a stream
//
// A pair's connector records these when it gives a stream up.
//
//	2, sort u8, stream, ticket, and the sort's own fields
//
//   - Sort 1 has a round var and a number var. No later request started in that round or
//     before.
//   - Sort 2 has a request's number var, and its outcome as an item on the way back.
//   - Sort 3 is sort 1 with a first round var and a second number var added. The first number
//     holds from that round on, and the greater of the two holds before.
//   - Sort 4 has a roll call's challenge u64. Nothing starts in any round that it began.
