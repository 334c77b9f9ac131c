package quorum

import (
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/understudy-ha/understudy/internal/wire"
)

// An entry of the log is one of these bytes, and then ops.
const (
	entryAsync = 1
	// entrySync is held only once it is synced, whatever quorum.ack says. Losing
	// requests is the risk that ack = "memory" takes; repeating one unflagged is not.
	entrySync = 2
)

type opKind uint8

const (
	opRun    opKind = iota + 1 // It accepts the requests from seq to last.
	opMove                     // It holds the same requests again, so that an old entry can go.
	opDone                     // The answers up to acked need not be kept.
	opOpen                     // It opens a stream for the terminal named in data. Its first request follows seq.
	opBind                     // The upstream knows it by ticket, and may be sent up to seq.
	opUnbind                   // The upstream forgot it, and may have run up to seq.
	opReject                   // A hand-over takes no more, for the cause in seq and the reason in data.
	opDetach                   // Its terminal is gone. With flag, it fell silent.
	opSettle                   // What the answers up to acked settle is never delivered again.

	opKeep    // Request seq becomes the dead letter in data, and the answers up to acked are done.
	opRetry   // The dead letter is delivered again.
	opDiscard // The dead letters with the numbers from seq to last are dropped.
	opLead    // A new term has the name in data. With flag, the log may have lost its end.
	opLoss    // The log lacks what is in data, so streams with ticket numbers up to seq are held.
	opAccept  // An operator has accepted that loss.

	// The rest are for a replica.
	opTime    // The time is in data, in Unix nanoseconds, by the clock whose id is seq.
	opLimits  // The limits are those in data.
	opSetting // The setting that data names has the value that follows, or none if flag is set.
	opStart   // The term in ticket may send a connector's requests up to last. Those up to seq may have run.
	opAnswer  // Request seq, which data starts with, has the outcome that follows. With flag, its key is free.
	opEnd     // The stream is over, and its terminal has had the answers up to acked.
)

func (k opKind) needsSync() bool { return k >= opOpen && k != opTime && k != opAnswer }

// An op is one change, mostly to one stream. Every kind has every field, which costs a
// few zeros for each run of requests.
type op struct {
	kind      opKind
	stream    wire.StreamID
	seq, last wire.Seq
	acked     wire.Acked
	ticket    wire.Ticket
	flag      bool   // An open is for a hand-over, or a run is exempt from halts.
	data      []byte // A run has its requests here, each behind its length.
}

func (o *op) appendTo(b []byte) []byte {
	b = append(append(b, byte(o.kind)), o.stream[:]...)
	b = appendAcked(wire.AppendUvarint(wire.AppendUvarint(b, o.seq), o.last), o.acked)
	return wire.AppendBytes(wire.AppendBool(o.ticket.AppendTo(b), o.flag), o.data)
}

func (o *op) decode(r *wire.Reader) bool {
	o.kind = opKind(r.Byte())
	r.Fill(o.stream[:])
	o.seq, o.last, o.acked = r.Seq(), r.Seq(), readAcked(r)
	o.ticket, o.flag, o.data = r.Ticket(), r.Bool(), r.Bytes(maxRun)
	return r.OK() && o.kind >= opRun && o.kind <= opEnd && (o.kind > opMove || o.seq > 0 && o.seq <= o.last)
}

// each reads each op of an entry into o and passes it to do, with the offset at which
// its data ends. It reports whether it could read them all.
func (o *op) each(entry []byte, do func(o *op, end int)) bool {
	if len(entry) == 0 { // A new leader's first entry is empty.
		return true
	}
	for r := wire.Read(entry[1:]); r.Len() > 0; {
		if !o.decode(&r) {
			return false
		}
		do(o, len(entry)-r.Len())
	}
	return entry[0] == entryAsync || entry[0] == entrySync
}

// opsOf returns the encoded ops of any entry. It is never nil.
func opsOf(e *pb.Entry) []byte {
	if e.GetType() != pb.EntryNormal || len(e.Data) == 0 {
		return []byte{}
	}
	return e.Data[1:]
}

// progress reads the data of an opLead or an opLoss.
func (o *op) progress() wire.Progress {
	r := wire.Read(o.data)
	return r.Progress()
}

func appendAcked(b []byte, a wire.Acked) []byte {
	return wire.AppendUvarint(wire.AppendUvarint(b, a.Outcomes), a.Events)
}

func readAcked(r *wire.Reader) wire.Acked { return wire.Acked{Outcomes: r.Seq(), Events: r.Seq()} }

func later(a, b wire.Acked) wire.Acked {
	if b.Answers() > a.Answers() {
		return b
	}
	return a
}
