package fix

import (
	"fmt"

	tag "github.com/understudy-ha/understudy/fix"
	"github.com/understudy-ha/understudy/internal/fixwire"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/wire"
)

// await has an order wait for its reply, unless it does already.
func (m *Machine) await(o *order) {
	if o.giveUpAt == 0 {
		o.giveUpAt = m.now.Add(m.env.Config.Connector.Timeout)
		o.sameID, m.waiting[o.clOrdID] = m.waiting[o.clOrdID], o
	}
}

func (m *Machine) unwait(o *order) {
	if o.giveUpAt == 0 {
		return
	}
	o.giveUpAt = 0
	switch first := m.waiting[o.clOrdID]; {
	case first == o && o.sameID == nil:
		delete(m.waiting, o.clOrdID)
	case first == o:
		m.waiting[o.clOrdID] = o.sameID
	default:
		for first.sameID != o {
			first = first.sameID
		}
		first.sameID = o.sameID
	}
}

// rejectedID returns the ClOrdID of a request that a message rejects by its number alone.
// It goes into the message's fact, so that a node without the request puts it in the same feed.
func (m *Machine) rejectedID(msg *fixwire.Message) []byte {
	if !msg.Rejects() || msg.RefID != nil || msg.ClOrdID != nil || msg.RefNumber == 0 {
		return nil
	}
	if e := m.book.orders.get(uint64(msg.RefNumber)); e != nil {
		order := e.record().message
		if msg.RefType != nil && string(msg.RefType) != string(tag.Get(order, tag.MsgType)) {
			return nil
		}
		return tag.Get(order, tag.ClOrdID)
	}
	if string(msg.RefType) != fixwire.StatusRequest {
		return nil
	}
	for _, first := range m.waiting {
		for o := first; o != nil; o = o.sameID {
			if o.writtenAt == msg.RefNumber {
				return tag.Get(o.fields, tag.ClOrdID)
			}
		}
	}
	return nil
}

// matchReply answers the orders that wait for a message which has just come.
func (m *Machine) matchReply(msg *fixwire.Message) {
	id := namedID(msg)
	if id == nil {
		return
	}
	for o := m.waiting[m.log.hash(id)]; o != nil; {
		next := o.sameID
		if o.fits(msg) {
			m.reply(o, msg.Raw)
			m.release(o.lane)
		}
		o = next
	}
}

// replyFromLog rests on the venue's own message, and never on the numbers that it has consumed.
func (m *Machine) replyFromLog(o *order) bool {
	u := m.book.uses[o.clOrdID]
	e := m.book.inbound.get(uint64(u.reply))
	if e == nil || u.reply > m.book.complete || !o.matches(u) {
		return false
	}
	var msg fixwire.Message
	if msg.Parse(e.record().named()) != nil || !o.fits(&msg) {
		return false
	}
	m.reply(o, msg.Raw)
	return true
}

func (m *Machine) reply(o *order, message []byte) {
	m.answer = appendForTerminal(m.answer[:0], message, o.lane.prefix)
	m.finish(o, wire.Replied, m.answer)
}

// withhold cannot call an order rejected, since the other node may judge it otherwise.
func (m *Machine) withhold(o *order, why string) {
	m.noteRefusal(o.Stream.Terminal(), o.Body, why)
	m.finish(o, wire.Unknown, []byte(why+", so this node did not send it"))
}

func (m *Machine) finish(o *order, kind wire.AnswerKind, body []byte) {
	if kind == wire.Unknown {
		m.counts.Unknown++
	}
	m.unwait(o)
	o.answered = true
	m.streams.Answer(o.Stream, o.Seq, kind, body)
}

// release frees the orders at the front of a lane that have their outcomes.
func (m *Machine) release(l *lane) {
	for l.orders.Len() > 0 && (*l.orders.At(0)).answered {
		o := l.orders.Pop()
		l.decided = max(l.decided-1, 0)
		if len(m.spare) < 8*window {
			m.spare = append(m.spare, o)
		}
	}
}

func (m *Machine) sweepLanes() {
	for l := range m.byStream.All() {
		if l.stream.Ending() != receiver.Live {
			m.giveBack(l)
			continue
		}
		// Orders time out about in their order, so the first that has time ends the search.
		for l.orders.Len() > 0 && m.expire(*l.orders.At(0)) {
			m.release(l)
		}
		m.schedule(l)
	}
}

// expire ends an order that has waited too long, and reports whether it did.
func (m *Machine) expire(o *order) bool {
	timeout := m.env.Config.Connector.Timeout
	silent := m.state == open && !o.lane.cleared && m.now.Sub(m.since) > m.env.Config.Upstream.StreamTimeout
	switch {
	case o.giveUpAt != 0 && m.now <= o.giveUpAt, o.giveUpAt == 0 && m.now <= o.staleAt && !silent:
		return false
	case m.replyFromLog(o):
	case o.giveUpAt == 0 && silent:
		m.withhold(o, "its terminal has fallen silent")
	case o.giveUpAt == 0 && o.Redelivered && !o.lane.cleared:
		m.finish(o, wire.Unknown, []byte("it may have been sent before a failover, and its deadline has passed"))
	case o.giveUpAt == 0:
		m.withhold(o, "its deadline had passed")
	case o.writtenAt != 0:
		m.finish(o, wire.Unknown, fmt.Appendf(nil, "it was sent, but the venue did not answer within %v", timeout))
	default:
		m.finish(o, wire.Unknown, []byte("it may have reached the venue before the connection ended, and was not sent again"))
	}
	return true
}

// giveBackOrders leaves every order to the next primary.
func (m *Machine) giveBackOrders() {
	for l := range m.byStream.All() {
		if l.orders.Len() > 0 {
			m.giveBack(l)
		}
	}
}

func (m *Machine) giveBack(l *lane) {
	for l.orders.Len() > 0 {
		if o := l.orders.Pop(); !o.answered {
			m.unwait(o)
			m.streams.GiveBack(o.Stream, o.Seq, o.Seq > l.written)
		}
	}
	l.cleared, l.decided = false, 0
	m.byStream.Remove(l.stream)
}
