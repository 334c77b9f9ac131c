package quorum

// This file specifies what a quorum's nodes send each other and store, in the notation of
// docs/protocol.md. That page has what they exchange with terminals, and package wire defines a
// progress. An address is four bytes of IPv4 and a u16 port. "Acked" is two counts var×2, of
// outcomes and of events.
//
// # On the wire
//
// A quorum's epoch is Raft's term times 256, plus 255. All of these records are under the
// control key.
//
// A QuorumHeartbeat (kind 44) goes with each Hello. The types in heartbeat.go say what its
// fields mean. Those of the replica are zero without one.
//
//	node id var, incarnation var, term var, primary bool, ready bool, upstream bool,
//	reason u8, transferring bool, reached by a terminal bool, last entry applied var,
//	lags bool, holds up the founding bool, members (one or none), its own address,
//	beats that a sync takes var, votes bool, its last entry's term var and index var,
//	predecessor var, watch port var, the term whose leader has just died var;
//	of its replica: time var and its clock's id var, its image's index var and size var, the index that it needs
//	an image to reach var, digest var, last agreed entry var, has reports to make bool
//
// A Raft record (kind 45) is one of Raft's heartbeats or votes, as a message. That has the
// fields of a raftpb.Message.
//
//	type u8, to, from, term, log term, index, commit and reject hint var×7,
//	reject bool, context bytes, count var,
//	and for each entry after that index: term var, type u8, data bytes;
//	in a snapshot's message: index var, term var, the state
//
// Frames (kind 1) carry appends, their answers and snapshots. Each item is a flags byte (1
// first, 2 last) and up to 64 KiB of a message, or of one of these.
//
//	128 asks for part of an image  index var, offset var, size var
//	129 is that part               index var, offset var, the data
//	130 reports a call             stream, term var, request var, last sent var,
//	                               frees its key bool, the outcome
//
// A report tells the leader of a connector's call in an earlier term. One with no outcome says
// that the stream's calls have ended. Its request is then the last that has an outcome, and
// none after "last sent" was sent.
//
// # The log
//
// The log is the journal "log" in the state directory, with the format "understudy quorum".
// Version 4 adds to the earlier ones, and reads them. Each record starts with a type u8.
//
//	1 hard state  node id, term, vote, commit index and the last term in which it may have
//	              lost entries var×5, acknowledges from memory bool; from version 3:
//	              fate u8 (0 in use, 1 restored and not yet a new quorum, 2 superseded),
//	              and with a replica, the last primary's term, its clock's id, and the
//	              nanoseconds that its time is ahead of this host's var×3
//	2 entry       index var, term var, Raft's type u8, the data
//	3 snapshot    index var, term var, the state
//	4 report      a report as above, with its first byte, from a node that was stopping
//
// An entry replaces any from its index on. A change of members is a raftpb.ConfChange, with all
// members as its context. A new leader's first entry is empty. The data of any other is the
// byte 1, or 2 if it is synced under either quorum.ack, and then ops. Every op has every field.
//
//	kind u8, stream, seq var, last var, acked, ticket, flag bool, data bytes
//
// The constants in op.go say what each kind does. These are the fields that each uses, besides
// the stream. Kinds from 16 on occur only with a service or a connector.
//
//	 1 run      seq to last; flag if exempt from halts; data is the requests, each as bytes
//	 2 move     as a run
//	 3 done     acked
//	 4 open     seq; flag for a hand-over; data is the terminal's name
//	 5 bind     seq, ticket
//	 6 unbind   seq
//	 7 reject   seq is the cause; data is the reason
//	 8 detach   flag if its terminal fell silent
//	 9 settle   acked
//	10 keep     seq, acked; data is the letter's own stream, and the letter
//	11 retry
//	12 discard  seq to last are numbers of letters
//	13 lead     flag if the log may have lost its end; data is a progress
//	14 loss     seq is a ticket's number; data is a progress
//	15 accept
//	16 time     data is Unix nanoseconds u64, and seq is their clock's id
//	17 limits   data is names, answer bytes and key bytes var×3
//	18 setting  flag deletes it; data is its name bytes, and its value
//	19 start    seq, last; the ticket's number is the term
//	20 answer   seq; flag frees its key; data is the request bytes, and its outcome
//	21 end      acked
//
// # The state
//
// The state holds no requests, since those stay in the log. A service's or a connector's own
// state is an image in "snapshots", whose format is in packages snapfile and replica.
//
//	state    version u8 (4), incarnation var, last ticket number var, members;
//	         from version 2: history, last dead letter var;
//	         from version 3: backend u8 (0 upstream, 1 service, 2 connector);
//	         then streams, to the end
//	members  count var, and for each: name bytes, address, node id var, voter bool
//	history  count var, a progress for each recent term, the missing progress,
//	         last ticket number held var, the accepted progress,
//	         count var, each removed node id var
//	stream   its id, ticket number var, terminal bytes, hand-over bool, detached bool,
//	         rejection bytes, last accepted var, done acked, settled acked,
//	         the upstream's ticket, may be sent up to var, may have run up to var;
//	         from version 2: the rejection's cause u8, count var, that many requests
//	         set aside var, a bool and, if that is set, a letter;
//	         from version 3: the name that its first request claimed bytes;
//	         from version 4: its terminal fell silent bool and, for a letter, the id of
//	         the stream that it was last taken from
//	letter   number var, its first stream's id, failure u8 (0 rejected, 1 failed,
//	         2 set aside), reason bytes, Unix milliseconds var, retries var,
//	         being retried bool, may have run bool
//
// With a connector, the number of a stream's ticket is the last term that could start its
// requests.
