package fix

// This file specifies the facts of a FIX session, in the notation of docs/protocol.md. A period
// is its index × 2²⁴ plus its generation.
//
// # Numbers
//
//	3, sort u8, period var, our number var, and the sort's own fields
//
//   - Sort 1 is a run of slots from that number. It has a count var and the first request var,
//     which is 0 if the venue consumed no order there. Unless that is 0, the stream and its
//     ticket follow.
//   - Sort 2 is a mark, with a request var, a stream and its ticket. Below the number, the
//     venue consumed no later request of that stream.
//   - Sort 3 says that the venue has consumed the number.
//   - Sort 4 says that a connection broke before the number.
//   - Sort 5 says that a holder was lost when no fact named a higher number, and that the venue
//     could then be reached.
//   - Sort 6 says that a connection began at the number. It has a bool, which is set if that
//     was to the second address.
//   - Sort 7 says that a GapFill may have led the venue to the number.
//
// # Messages
//
//	4, sort u8, period var, number var, Unix nanoseconds var, end var,
//	terminal bytes, detail bytes, the message
//
//   - Sort 1 is a message of the venue's. Its detail is the ClOrdID, if it rejects a request by
//     number.
//   - Sort 2 is an order, and sort 3 any other message of ours.
//   - Sort 4 is a refused request, whose detail is the reason.
//   - Sort 5 is the venue's gap fill, up to the end.
//   - Sort 6 says that the venue's messages below the number are forgotten.
//   - Sort 7 goes ahead of an order. Its message is the ClOrdID, and its detail the order's
//     fingerprint, as a u64.
