package wire

// This file specifies the records that a terminal can do without, and those that only members
// and the upstream exchange, in the notation of docs/protocol.md. Durations are in nanoseconds.
// The packages facts, quorum and settings specify their own records.
//
// # The census
//
// A terminal with many streams keeps them alive with one Census (kind 13) in each keepalive, in
// place of a poll for each. It also sends one when the path id or the epoch changes.
//
//	epoch var, return u64, through var, sum u64
//
// The node sets the first two fields. The sum covers the open streams whose ticket's number is
// at most "through". It adds the first 8 bytes of each as a u64, OR 1, and wraps. The terminal
// polls the streams that are left out, and the next census covers them.
//
// A node or an upstream that gets another sum sends the body back as a Recount (kind 14), and
// the terminal polls every stream. A node forgets a stream after three keepalives with neither
// a segment nor a census that agrees.
//
// # Checks and taps
//
// A pair's node sends a Check (kind 20) to where a terminal's requests come from, up to about
// twice a second. It sends that terminal's datagrams to the response group until a Check is
// answered, and again when two in a row are not, though the terminal is heard. A node that has
// had no Check echoed for half a second sends another by the way that responses take, in a
// quorum too, and status names a terminal that echoes none.
//
// While the backup needs responses, the group also gets a copy of each under the data key. The
// backup opens no others, since a terminal could have made those.
//
// A primary sends a Beacon to each terminal that it has heard in the last 7 s: four times a
// second, and each beat when it is new. The group gets a copy under the data key, whose header
// tells a process with the wrong key or version what is wrong.
//
// A tap sends an empty Listen (kind 22). For 3 s, the node then copies to it the responses that
// its key could open.
//
// # Gauges
//
// A node sends a Gauge (kind 26) to a terminal, the upstream or another node, which returns the
// body to the node's address as a GaugeEcho (kind 27).
//
//	round var, MTU var, limit var
//
// Each is alone in its datagram, which is padded to make an IP packet of that MTU, or the
// largest that its sender may send. A terminal or the upstream sends no other packet larger
// than the least limit of any node's last Gauge, and a limit lapses after 30 s. A node lowers
// its limit once 16 gauges of 576 bytes in one round have been echoed, and none of the size in
// use. A peer that echoes none is sent full datagrams. On the control group, only frames,
// gauges and full pings exceed 576 bytes.
//
// # Requests that nodes mark
//
// A node that rejects a request replaces it with one of kind 1, whose body is the reason, and
// whose flags have the cause in bits 11 to 15. Flag 32 says that a request may have run before.
// Bit 16 marks the retry of a dead letter.
// A terminal uses neither.
//
// # Listing and deleting names
//
// The body of a request that lists names (4) or deletes one (5) is a terminal and a name, both
// as bytes. A list's reply has the next names after that one, and is empty at the end. Each is:
//
//	terminal bytes, name bytes, belongs to that terminal's key bool, open bool,
//	next number var, unread answers var, their bytes var
//
// # Keys and addresses
//
// The audiences are 0 control, 1 request, 2 forward, 3 response and 4 confirm. Members,
// operators and the upstream have role 0. They seal the control audience with the control key
// and the label "understudy 2 control", and any other with the data key and "understudy 2
// data". Their headers have no holder, and their addresses are made with the holder 00 00.
//
// A cluster's key file has "current", and during a rotation "next" or "previous", which open
// datagrams too. Nodes refuse a terminal's generations below the setting revoked.NAME, and
// answer it under the key id that it last used. A stream's mark tells nodes and the upstream
// whose it is, with no table. Nodes drop any record from a terminal that is not one that
// terminals send, or that names a stream without its mark.
//
// # Between nodes and the upstream
//
// Frames, censuses and notices pass as they do from a terminal, stamped with the primary's
// epoch. That is a counter times 256, plus the node's index. The upstream ignores those below
// the highest epoch that it has seen. Only forwards fill in the name and address of a segment's
// origin. [Probe] and [ProbeReply] say what their fields mean.
//
//	6 Probe        challenge u64, epoch var, echo u64, confirm to u64, verdict u8,
//	               new progress, replaced progress
//	7 ProbeReply   echo u64, highest epoch var, heard var, challenge u64, clock reading,
//	               identified bool, journal id u64, entries at its start var, entries now var,
//	               progress, fault bytes
//
// The verdict on the upstream's journal is 0 none yet, 1 accepted, 2 replaced or 3 older than
// it was. A journal's id is the incarnation of its tickets, and is 0 with no journal. Once any
// node has echoed the upstream's challenge, the upstream ignores the epochs and forwards of
// senders that have not.
//
// A progress is a term var and, unless that is zero, the quorum's incarnation u64, the term's
// random name u64 and an entry's index var. A pair's are zero. The upstream takes a primary's
// if it continues the same term, or if the probe quotes the one that it replaces. It repeats
// that in its probe replies once it is durable.
//
// Clock 0 is the upstream's wall clock, and a pair's connectors share one with a random id.
// When both have restarted they have a new clock, which is why a roll call's answer has a
// reading.
//
// # The control group
//
// A member's challenge starts at random and rises each beat. A sender counts only after it has
// echoed one of the receiver's last 100, no older than the admission of its name's last sender.
// From then on only its newer datagrams count. The types in control.go and command.go say what
// these fields mean.
//
//	32 Hello         name bytes, started var, listening bool, challenge u64, count var,
//	                 that many echoes u64, destination u64, astray bool, and of the latest
//	                 primary: epoch var, began u64, destination u64
//	33 Heartbeat     challenge u64, epoch var, highest var, ready bool, warm bool,
//	                 upstream bool, transfer reason u8, dead epoch var, reason u8,
//	                 watch port var, uptime var, beats in which it heard probe replies,
//	                 requests and confirms var×3, queue depths var×3, clock reading
//	34 Grant         echo u64, primary bool, weight var, validity var, highest var,
//	                 epoch to replace var, reason u8
//	35 Command       id u64, member bytes, echo u64, JSON bytes
//	36 Challenge     as a Command
//	37 CommandReply  id u64, member bytes, part var, parts var, JSON bytes
//
// A Command without a fresh echo gets a Challenge, and one id runs once. Kinds 48 to 63 belong
// to the settings store.
//
// # Diagnosis
//
// Requests never depend on these records.
//
//	28 Ping      full bool
//	29 Presence  party u8 (0 member, 1 upstream, 2 terminal), name bytes, release bytes,
//	             ids of the current, next and previous data key u32×3,
//	             a bit for each audience heard u8, the ping's audience u8, full bool,
//	             the attempts, bytes and horizon of an upstream's idempotency keys var×3,
//	             count var, and for up to four terminals that are at their share:
//	             name bytes, limit u8 (a [LimitName])
//	30 Trace     a question to the upstream about one request, in JSON
//	31 Traced    its answer, in JSON
//
// A member or the upstream answers a Ping with a Presence on each group of the same key that it
// sends to, addressed to the asker. A full Ping and its answers are padded to a whole datagram.
// Terminals and the upstream also send a Presence to everyone, every 2 seconds and when their
// keys change, and a terminal that does not is missing from status. A terminal's party and name
// are taken from the header, not from the record. A pair's nodes send each other a Presence
// every 150 ms, on the request and confirm groups.
