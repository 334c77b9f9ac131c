package wiretap

import (
	"fmt"
	"log/slog"

	"github.com/understudy-ha/understudy/internal/machine/trace"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
)

// maxNames bounds the streams whose terminal a decoder remembers.
const maxNames = 1 << 16

// A Decoder describes datagrams, a line for each record and for each item in it.
type Decoder struct {
	Bodies   bool   // Bodies are shown.
	All      bool   // What flows when nothing happens, such as heartbeats, is shown too.
	Terminal string // Only this terminal's streams are shown.
	Line     func(what string, fields ...slog.Attr)

	names  map[wire.StreamID]string
	heard  map[direction]*coverage
	common []slog.Attr
	sender string // It names the terminal that sent the datagram, if one did.
}

// A direction is a stream's items on one group.
type direction struct {
	stream wire.StreamID
	group  wire.Audience
}

// Decode describes one datagram.
func (k *Decoder) Decode(h *Heard) {
	k.common = append(k.common[:0], slog.String("group", h.Group.String()), slog.String("from", h.Source.Addr().String()))
	k.sender = h.Terminal.Name
	switch {
	case h.Verdict == seal.UnknownKey:
		k.line("unreadable", slog.String("why", h.Verdict.String()), slog.String("key_id", fmt.Sprintf("%08x", h.Key)))
	case h.Verdict != seal.Opened:
		k.line("unreadable", slog.String("why", h.Verdict.String()))
	}
	for kind, body, ok := h.Records.Next(); ok; kind, body, ok = h.Records.Next() {
		var frame wire.Frame
		var n wire.Notice
		switch {
		case kind == wire.KindFrame && frame.Decode(body):
			k.frame(h.Group, &frame)
		case kind >= wire.KindOpen && kind <= wire.KindRefused && n.Decode(body):
			k.notice(kind, &n)
		case kind == wire.KindRevoked:
			k.line("revoked")
		case k.All && k.Terminal == "":
			k.routine(kind, body)
		}
	}
}

func (k *Decoder) line(what string, fields ...slog.Attr) {
	k.Line(what, append(k.common, fields...)...)
}

// name returns a stream's terminal, which only its requests name, and whether to show it.
func (k *Decoder) name(id wire.StreamID) (slog.Attr, bool) {
	if k.sender != "" && k.names[id] == "" {
		if k.names == nil || len(k.names) == maxNames {
			k.names = map[wire.StreamID]string{}
		}
		k.names[id] = k.sender
	}
	return slog.String("terminal", k.names[id]), k.Terminal == "" || k.Terminal == k.names[id]
}

func (k *Decoder) notice(kind wire.Kind, n *wire.Notice) {
	terminal, show := k.name(n.Stream)
	if !show {
		return
	}
	fields := []slog.Attr{terminal, slog.String("stream", n.Stream.String())}
	if kind == wire.KindRefused {
		fields = append(fields, slog.String("why", n.Refusal.String()))
	}
	k.line([]string{"open", "opened", "close", "ended"}[kind-wire.KindOpen], fields...)
}

func (k *Decoder) frame(group wire.Audience, f *wire.Frame) {
	// A gap belongs to no stream, and so to no terminal that we could name.
	if gaps := f.Ack.Gaps; len(gaps) > 0 && k.Terminal == "" {
		k.line("nak", slog.Uint64("missing", uint64(gaps[0].First)), slog.Int("gaps", len(gaps)))
	}
	var seg wire.Segment
	for f.Next(&seg) {
		k.segment(group, &seg)
	}
}

func (k *Decoder) segment(group wire.Audience, s *wire.Segment) {
	terminal, show := k.name(s.Stream)
	if !show {
		return
	}
	stream := slog.String("stream", s.Stream.String())
	// Outcomes carry no number, and events come between them.
	number := "answer"
	if group == wire.Requests {
		number = "seq"
	}
	if s.Shape == wire.NoData && k.All {
		k.line("receipt", terminal, stream, slog.Uint64("acked", uint64(s.Acked.Outcomes)), slog.Bool("poll", s.Poll))
	}
	if len(s.Data) == 0 {
		return
	}
	heard := k.coverage(direction{s.Stream, group})
	if missed, ok := heard.skipTo(s.First); ok {
		k.line("missed", terminal, stream, slog.Uint64(number, uint64(missed.first)), slog.Uint64("through", uint64(missed.last)))
	}
	if s.Shape == wire.ItemPart {
		heard.hear(s.First) // The offsets show what becomes of its other fragments.
		fields := []slog.Attr{terminal, stream, slog.Uint64(number, uint64(s.First)),
			slog.Uint64("offset", uint64(s.Fragment.Offset)), slog.Uint64("of", uint64(s.Fragment.Length))}
		k.line("fragment", k.withBody(fields, s.Data)...)
		return
	}
	seq := s.First
	for item, rest := wire.NextItem(s.Data); item != nil; item, rest = wire.NextItem(rest) {
		fields := []slog.Attr{terminal, stream, slog.Uint64(number, uint64(seq))}
		late, repeat := heard.hear(seq)
		switch {
		case late:
			fields = append(fields, slog.Bool("late", true))
		case repeat:
			fields = append(fields, slog.Bool("repeat", true))
		}
		k.item(group, item, fields)
		seq++
	}
}

func (k *Decoder) coverage(d direction) *coverage {
	if k.heard[d] == nil {
		if k.heard == nil || len(k.heard) == maxNames {
			k.heard = map[direction]*coverage{}
		}
		k.heard[d] = new(coverage)
	}
	return k.heard[d]
}

func (k *Decoder) item(group wire.Audience, item []byte, fields []slog.Attr) {
	var q wire.Request
	switch kind := wire.KindOf(item); {
	case group != wire.Requests && kind == wire.Event:
		k.line("event", k.withBody(fields, item[1:])...)
	case group != wire.Requests: // A reason may quote the request, so it is a body too.
		k.line(trace.Outcome(kind).String(), k.withBody(fields, item[1:])...)
	case !q.Decode(item):
		k.line("malformed", fields...)
	case len(q.Key) > 0:
		k.line("request", k.withBody(append(fields, slog.String("key", string(q.Key))), q.Body)...)
	default:
		k.line("request", k.withBody(fields, q.Body)...)
	}
}

func (k *Decoder) withBody(fields []slog.Attr, body []byte) []slog.Attr {
	fields = append(fields, slog.Int("bytes", len(body)))
	if k.Bodies {
		fields = append(fields, slog.String("body", string(body)))
	}
	return fields
}

func (k *Decoder) routine(kind wire.Kind, body []byte) {
	var (
		hello    wire.Hello
		beat     wire.Heartbeat
		grant    wire.Grant
		reply    wire.ProbeReply
		beacon   wire.Beacon
		command  wire.Command
		answer   wire.CommandReply
		presence wire.Presence
	)
	epoch := func(e wire.Epoch) slog.Attr { return slog.Uint64("epoch", e.Counter()) }
	switch {
	case kind == wire.KindHello && hello.Decode(body):
		k.common = append(k.common, slog.String("member", string(hello.Name))) // It signs the records that follow.
	case kind == wire.KindHeartbeat && beat.Decode(body):
		k.line("heartbeat", slog.Bool("primary", beat.Epoch != 0), epoch(beat.Highest), slog.Bool("ready", beat.Ready), slog.Bool("upstream", beat.Upstream),
			slog.Int("pending", beat.Depths.Pending), slog.Int("sent", beat.Depths.Sent), slog.Int("confirmed", beat.Depths.Confirmed))
	case kind == wire.KindGrant && grant.Decode(body):
		k.line("grant", slog.Bool("primary", grant.Primary), epoch(grant.Highest), slog.Int("weight", int(grant.Weight)))
	case kind == wire.KindProbeReply && reply.Decode(body):
		k.line("report", epoch(reply.Highest))
	case kind == wire.KindBeacon && beacon.Decode(body):
		k.line("beacon", epoch(beacon.Epoch), slog.Bool("upstream", beacon.Upstream))
	case kind == wire.KindCommand && command.Decode(body):
		k.line("ask", k.withBody([]slog.Attr{slog.String("member", string(command.Member))}, command.Body)...)
	case kind == wire.KindCommandReply && answer.Decode(body):
		k.line("answer", k.withBody([]slog.Attr{slog.String("member", string(answer.Member))}, answer.Body)...)
	case kind == wire.KindPresence && presence.Decode(body):
		k.line("presence", slog.String("name", presence.Name), slog.String("version", presence.Version),
			slog.String("key_id", fmt.Sprintf("%08x", presence.Data.Current)))
	case kind >= wire.KindSettings && kind <= wire.KindSettingsLast:
		k.line("settings", slog.Int("kind", int(kind)), slog.Int("bytes", len(body)))
	default:
		k.line("record", slog.Int("kind", int(kind)), slog.Int("bytes", len(body)))
	}
}
