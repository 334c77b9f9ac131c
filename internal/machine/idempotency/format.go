package idempotency

// This file specifies a fact about an idempotency key, in the notation of docs/protocol.md. It
// starts with the byte 1, a state u8 and a request id u64, which is 0 in a copy.
//
//   - State 0 says that the request was answered with no attempt. Nothing follows.
//   - State 5 says that keys were evicted. The newest one's age var follows.
//   - The others are 1 started, 2 replied, 3 unknown and 4 freed. Only a started attempt can
//     change its state.
//
// Those four go on as follows.
//
//	key id (16 bytes), attempt u64, fingerprint u64, age var, terminal bytes,
//	flags u8 (1 the body is kept, 2 the scope is empty, 4 it is not), the body
//
// Ages are in seconds. A key id is the start of the SHA-256 of the scope, as bytes, and the
// key. The scope is the name of a terminal with an issued key, and otherwise empty. A request
// id is the XXH64 of the stream and the request's number u64. An attempt is random, or a count
// in a quorum's replica. For one that another process may have made unseen, it is the request
// id.
