// Package fix is the connector that holds one FIX session to a venue, on behalf of both
// nodes of a pair. Either may die at any instant. Each order still reaches the venue
// once, and the primary waits for neither its disk nor its backup before it writes one.
//
// The venue admits one connection to a session at a time, and that is the only fence.
// The node that has it is the holder. Before it writes an order at a number, it announces
// that slot to the other node, and it stays within a window of the last number that the
// venue has proved it consumed. The next holder learns from the venue which number comes
// next, skips every number that anyone can have announced, and works out from the slots
// how far each stream may have got. It sends only what lies beyond.
//
//   - plan.go decides when to log on, and session.go and handshake.go keep the connection.
//   - numbers.go has the facts about our numbers, and log.go those about the messages.
//     ids.go indexes those by ClOrdID and OrderID.
//   - order.go checks a request, lanes.go sends it, and outcomes.go answers it.
//   - feed.go serves the reports.
//
// The session layer is our own because a stock engine gives no control of the GapFill,
// takes hundreds of milliseconds to log on, and cannot run in the simulator.
//
// A driver must do this after each turn of the node, in order: send the turn's datagrams,
// write [Machine.TakeOutput] to its connection, and then make that connection the one
// that [Machine.Connection] names.
package fix
