package sender

import (
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

const (
	// Acknowledgements of this much go at once, since the upstream may
	// be waiting for the room.
	urgentBytes = queues.WindowBytes / 4
	urgentItems = queues.MaxWindow / 4

	// closeTries bounds the repeats of a close. The stream expires anyway.
	closeTries = 12
)

type phase uint8

const (
	idle    phase = iota // It sends nothing.
	opening              // It asks for a ticket.
	linked               // It has a ticket, and carries requests.
	closing              // It repeats its close.
)

// An Owner decides what an End does next.
type Owner interface {
	// OnTicket is called when the open is answered. The owner calls Link, now or later.
	OnTicket(now mono.Time, ticket wire.Ticket)
	// OnSegment is called after each segment, with what the peer takes to be acknowledged.
	OnSegment(now mono.Time, acked wire.Acked)
	// OnRefused is called when the peer refuses the open or the ticket. The end goes
	// on trying until the owner calls Drop.
	OnRefused(why wire.Refusal)
	// OnClosed is called when the close has been answered or given up.
	OnClosed()
}

// An End is the sending end of one stream.
//
// Always, while it is linked:
//   - header.Acked.Outcomes <= Requests.Base <= read.Outcomes <= Requests.Have.
//   - header.Acked.Answers == Answers.Base <= read.Answers <= Answers.Have.
type End struct {
	// Requests is for the owner to append to, and Answers for it to read.
	Requests, Answers queues.Ring

	uplink     *Uplink
	owner      Owner
	header     wire.StreamHeader
	terminal   []byte
	handOver   bool
	closeCause wire.Refusal // It is zero unless the stream has expired.
	phase      phase
	link       *queues.Link

	read             wire.Acked // Next has returned these answers.
	urgentlyAcked    wire.Seq   // The last urgent acknowledgement covered the answers up to here.
	bytesSinceUrgent int        // So many bytes have been acknowledged since then.
	swept            wire.Seq   // This was the last answer at the last sweep.
	handshake        queues.Question
	rollCalls        []wire.Challenge // These began the latest rounds, newest first.
}

// NewEnd returns an idle end that goes on from what header acknowledges. It takes
// the place of any end of the same stream that is still closing.
func (u *Uplink) NewEnd(header wire.StreamHeader, terminal []byte, owner Owner) *End {
	if old := u.ends.Get(header.Stream); old != nil {
		old.Drop()
	}
	acked := header.Acked
	e := &End{
		uplink: u, owner: owner, header: header, terminal: terminal, read: acked, urgentlyAcked: acked.Answers(),
	}
	e.Requests.Init(u.requests.For(string(terminal)), acked.Outcomes)
	e.Answers.Init(u.answers.For(string(terminal)), acked.Answers())
	u.ends.Add(header.Stream, e)
	return e
}

// Open asks for a ticket until one comes.
func (e *End) Open() { e.startHandshake(opening) }

// onOpened takes only the first ticket. A later one could come from a restarted
// upstream, which would run again what had already run.
func (e *End) onOpened(now mono.Time, n *wire.Notice) {
	if n.Acked != e.header.Acked {
		// An old open has arrived first, so the peer would wait for requests that are gone.
		e.uplink.sendNotice(wire.KindClose, wire.Notice{StreamHeader: n.StreamHeader})
		return
	}
	e.stop()
	e.owner.OnTicket(now, n.Ticket)
}

// Link starts to carry requests under the ticket.
func (e *End) Link(ticket wire.Ticket) {
	e.stop()
	e.phase, e.header.Ticket = linked, ticket
	e.link = e.uplink.path.NewLink(&e.header, wire.Origin{Terminal: e.terminal, Return: e.uplink.returnTo}, &e.Answers, &e.Requests)
}

// Linked reports whether the end has a ticket that is still good.
func (e *End) Linked() bool { return e.phase == linked }

// Poll asks the peer of a linked end what it holds.
func (e *End) Poll() { e.link.Poll() }

// Offer lets the requests up to seq go.
func (e *End) Offer(seq wire.Seq) { e.link.Offer(seq) }

// Sent returns the last request that has gone in full, or that the peer held.
func (e *End) Sent() wire.Seq { return e.link.Sent() }

func (e *End) receive(now mono.Time, seg *wire.Segment) {
	e.link.Receive(now, seg)
	e.owner.OnSegment(now, seg.Acked)
}

// Read counts the answers that Next has returned, or that were acknowledged unread.
func (e *End) Read() wire.Acked { return e.read }

// Peek returns the next whole answer, or nil. It is valid until it is acknowledged.
func (e *End) Peek() []byte {
	if e.read.Answers() >= e.Answers.Have() {
		return nil
	}
	return e.Answers.Item(e.read.Answers() + 1)
}

// Next is Peek, and counts the answer as read.
func (e *End) Next() []byte {
	item := e.Peek()
	if item != nil {
		e.read.Count(item)
	}
	return item
}

// FreeAnswered frees the requests whose outcomes have been read.
func (e *End) FreeAnswered() {
	e.Requests.Free(e.read.Outcomes)
	if e.Linked() {
		e.link.Freed()
	}
}

// Acknowledge lets everyone free the answers up to acked, and their requests.
func (e *End) Acknowledge(now mono.Time, acked wire.Acked) {
	if acked == e.header.Acked {
		return
	}
	e.header.Acked = acked
	if acked.Answers() > e.read.Answers() {
		e.read = acked
	}
	held := e.Answers.Bytes()
	e.Answers.Free(acked.Answers())
	e.bytesSinceUrgent += held - e.Answers.Bytes()
	e.FreeAnswered()
	switch {
	case !e.Linked():
	case e.bytesSinceUrgent < urgentBytes && acked.Answers()-e.urgentlyAcked < urgentItems:
		e.link.SendHeaderSoon(now)
	default:
		e.urgentlyAcked, e.bytesSinceUrgent = acked.Answers(), 0
		e.link.SendHeader()
	}
}

// Close tells the peer that the stream is over, with a last acknowledgement.
// The rings are the owner's to release.
func (e *End) Close(ticket wire.Ticket, acked wire.Acked) {
	e.stop()
	e.header.Ticket, e.header.Acked = ticket, acked
	e.startHandshake(closing)
}

// Expire is Close on behalf of a terminal that has fallen silent.
func (e *End) Expire(ticket wire.Ticket, acked wire.Acked) {
	e.closeCause = wire.RefusedExpired
	e.Close(ticket, acked)
}

func (e *End) onClosed() {
	e.Drop()
	e.owner.OnClosed()
}

// Drop forgets the stream without telling the peer. The rings are the owner's to release.
func (e *End) Drop() {
	e.stop()
	e.uplink.ends.Remove(e.header.Stream)
}

// stop ends whatever the end is sending.
func (e *End) stop() {
	if e.Linked() {
		e.link.Close()
	}
	e.handshake.End()
	e.phase = idle
}

func (e *End) startHandshake(next phase) {
	e.phase = next
	e.uplink.handshakes.Ask(&e.handshake, e.sendHandshake)
}

// sendHandshake sends the open or the close.
func (e *End) sendHandshake(tries int) {
	kind := wire.KindOpen
	if e.phase == closing {
		kind = wire.KindClose
	}
	if kind == wire.KindClose && tries >= closeTries {
		e.onClosed()
		return
	}
	e.uplink.sendNotice(kind, wire.Notice{StreamHeader: e.header, Terminal: e.terminal, HandOver: e.handOver, Refusal: e.closeCause})
}

// sweep gives back the memory of a stream that has fallen idle.
func (e *End) sweep() {
	if e.swept == e.Answers.Have() {
		e.Requests.Trim()
		e.Answers.Trim()
	}
	e.swept = e.Answers.Have()
}
