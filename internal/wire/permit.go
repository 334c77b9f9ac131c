package wire

// This file is the one place that says what a terminal's key allows. A machine may
// take any record that it is given to come from a party that had the right to send it.

// Reaches reports whether a datagram of this role may be sent to an audience.
func (r Role) Reaches(a Audience) bool {
	switch r {
	case Trusted:
		return a < Audiences
	case FromTerminal:
		return a == Requests
	case ToTerminal:
		return a == Responses
	}
	return false
}

// A Filter checks what terminals send. It only holds buffers, so the zero value is ready.
type Filter struct {
	frame   Frame
	segment Segment
}

// permits reports whether a record may be on the way from terminals to the nodes.
// A kind that is missing here never reaches a node.
func (f *Filter) permits(h *Header, kind Kind, body []byte) bool {
	switch kind {
	case KindCensus, KindPing, KindPresence, KindDiscover, KindCheckReply, KindGaugeEcho, KindListen:
		return true
	case KindFrame:
		return h.Role == FromTerminal && (!h.Terminal.Issued() || f.ownsAll(h.Terminal, body))
	case KindOpen, KindClose, KindRollCallReply:
		return h.speaksFor(body)
	default:
		return false
	}
}

// ownsAll reports whether t owns the stream of each segment in a frame.
func (f *Filter) ownsAll(t Terminal, frame []byte) bool {
	f.frame.Decode(frame)
	for f.frame.Next(&f.segment) {
		if !t.Owns(f.segment.Stream) {
			return false
		}
	}
	return f.frame.OK()
}

// speaksFor reports whether the sender owns the stream whose id begins b.
func (h *Header) speaksFor(b []byte) bool {
	return h.Role == FromTerminal && len(b) >= len(StreamID{}) && h.Terminal.Owns(StreamID(b))
}

// Permit removes the records that the sender had no right to send, and reports
// whether there were none. Only the requests need it: a terminal's key reaches no
// other audience but that terminal itself.
func (f *Filter) Permit(d *Datagram) bool {
	if d.Audience != Requests {
		return true
	}
	rest, kept, all := d.Records, 0, true
	for {
		record := rest
		kind, body, ok := rest.Next()
		size := len(record) - len(rest)
		switch {
		case !ok:
			d.Records = d.Records[:kept]
			return all
		case !f.permits(&d.Header, kind, body):
			all = false
		case all:
			kept += size
		default:
			kept += copy(d.Records[kept:], record[:size])
		}
	}
}
