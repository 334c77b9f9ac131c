package queues

import (
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A frameWriter holds the frame that a hop is writing into its outbox.
type frameWriter struct {
	body    []byte // It is nil between frames.
	context wire.Context

	segment           wire.Segment
	start, dataStart  int // The segment and its data begin here in body.
	frame             wire.Frame
	head, segmentHead []byte
}

func (w *frameWriter) room() int { return cap(w.body) - len(w.body) }

func (w *frameWriter) cancelSegment() { w.body = w.body[:w.start] }

// endSegment returns the segment's size.
func (w *frameWriter) endSegment() int {
	w.segment.SetLength(w.body[:w.dataStart], len(w.body)-w.dataStart)
	w.context = w.segment.Context()
	return len(w.body) - w.start
}

// beginSegment writes a segment's head, in a new frame unless the present one has room
// for so much data. It returns the room for data, which is less if no frame has enough.
func (p *Path) beginSegment(now mono.Time, s *wire.Segment, data int) (room int) {
	w := &p.hop.writer
	if w.body != nil {
		w.segmentHead = s.AppendHead(w.segmentHead[:0], &w.context)
		if len(w.segmentHead)+data > w.room() {
			p.endFrame(now, false)
		}
	}
	if w.body == nil {
		w.context = wire.Context{}
		w.segmentHead = s.AppendHead(w.segmentHead[:0], &w.context)
		p.beginFrame(now, len(w.segmentHead)+data)
	}
	w.start = len(w.body)
	w.body = append(w.body, w.segmentHead...)
	w.dataStart = len(w.body)
	return w.room()
}

// beginFrame starts a frame with room for so many bytes of segments, or else a whole datagram.
func (p *Path) beginFrame(now mono.Time, need int) {
	h := p.hop
	w, f := &h.writer, &h.writer.frame
	p.serial++
	f.Epoch, f.Path, f.Serial, f.Oldest = h.Epoch, p.id, p.serial, p.serial
	if p.flights.Len() > 0 {
		f.Oldest = p.flights.At(0).serial
	}
	f.Contended = h.contention.lasts(now)
	f.HasAck, f.Ack = p.peer != 0, p.ack
	w.head = f.AppendHead(w.head[:0])
	w.body = append(h.out.Begin(p.route(), min(len(w.head)+need, h.out.RoomFor(p.route()))), w.head...)
	p.ackDue = false
}

// endFrame asks for an ack only if the window needs one, since acks ride on answers for free.
func (p *Path) endFrame(now mono.Time, poll bool) {
	w := &p.hop.writer
	if poll || p.unpolled >= p.window.size/4 {
		wire.SetPoll(w.body)
		p.unpolled = 0
		if !p.polled {
			p.polled, p.pollSerial, p.pollTime, p.pollBehind = true, p.serial, now, p.window.inFlight
			p.retryAt = mono.Never // The timeout now runs from this poll.
		}
	}
	p.hop.out.End(wire.KindFrame, w.body)
	w.body = nil
}

// endFlush completes the path's last frame of a flush, and sets its timers.
func (p *Path) endFlush(now mono.Time) {
	w := &p.hop.writer
	carries := w.body != nil
	if !carries && p.ackDue {
		p.beginFrame(now, 0)
	}
	if w.body != nil {
		p.endFrame(now, p.mustPoll || carries && p.window.inFlight >= p.window.size/2)
		p.mustPoll = false
	}
	if p.retryAt == mono.Never {
		p.rearm(now)
	}
	if p.sentData {
		p.sentData, p.checks = false, 0
		p.planCheck(now)
	}
}
