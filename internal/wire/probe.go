package wire

import "encoding/binary"

// A Challenge is a number that only a live peer can echo.
type Challenge uint64

// AppendTo encodes c.
func (c Challenge) AppendTo(b []byte) []byte { return binary.BigEndian.AppendUint64(b, uint64(c)) }

// A Probe goes from each node to the upstream, every beat.
type Probe struct {
	Challenge Challenge
	Epoch     Epoch     // It is zero from a backup.
	Echo      Challenge // It comes from the last probe reply, and is zero before the first.
	// ConfirmTo is where a primary wants its confirms: Everyone if a backup overhears them.
	ConfirmTo Address
	Verdict   Verdict // It is about the journal of the upstream whose challenge is echoed.
	// A quorum's primary asks the upstream to remember Progress in place of Replaces.
	Progress, Replaces Progress
}

// AppendTo encodes p.
func (p *Probe) AppendTo(b []byte) []byte {
	b = p.Echo.AppendTo(AppendUvarint(p.Challenge.AppendTo(b), p.Epoch))
	b = append(binary.BigEndian.AppendUint64(b, uint64(p.ConfirmTo)), byte(p.Verdict))
	return p.Replaces.AppendTo(p.Progress.AppendTo(b))
}

// Decode reads a probe.
func (p *Probe) Decode(body []byte) bool {
	r := Read(body)
	*p = Probe{Challenge: Challenge(r.Uint64()), Epoch: Epoch(r.Uvarint()), Echo: Challenge(r.Uint64()), ConfirmTo: Address(r.Uint64())}
	p.Verdict = Verdict(r.Byte())
	p.Progress, p.Replaces = r.Progress(), r.Progress()
	return r.OK()
}

// MaxFault bounds the text of a fault in a probe reply.
const MaxFault = 250

// A ProbeReply is the upstream's answer to a probe, or to a forward from a stale epoch.
type ProbeReply struct {
	Echo            Challenge // It is zero in answer to a forward.
	Highest         Epoch     // It refuses forwards below this.
	Heard           uint64    // This rises whenever it hears the primary of that epoch.
	Challenge       Challenge // Probes echo it. It is new each time the upstream starts.
	Clock           Reading   // It is the clock by which the upstream judges deadlines.
	Identified      bool      // Journal is set. A connector never sets it.
	Journal         JournalID
	Opened, Entries uint64   // The journal had so many entries at the start, and has so many durable now.
	Progress        Progress // This is what it remembers of a quorum.
	Fault           string   // It says what is wrong behind the handler, and is empty if nothing is.
}

// AppendTo encodes p.
func (p *ProbeReply) AppendTo(b []byte) []byte {
	b = p.Challenge.AppendTo(AppendUvarint(AppendUvarint(p.Echo.AppendTo(b), p.Highest), p.Heard))
	b = p.Clock.AppendTo(b)
	b = binary.BigEndian.AppendUint64(AppendBool(b, p.Identified), uint64(p.Journal))
	b = AppendUvarint(AppendUvarint(b, p.Opened), p.Entries)
	return AppendBytes(p.Progress.AppendTo(b), p.Fault)
}

// Decode reads a probe reply.
func (p *ProbeReply) Decode(body []byte) bool {
	r := Read(body)
	*p = ProbeReply{Echo: Challenge(r.Uint64()), Highest: Epoch(r.Uvarint()), Heard: r.Uvarint(), Challenge: Challenge(r.Uint64())}
	p.Clock = r.Reading()
	p.Identified, p.Journal = r.Bool(), JournalID(r.Uint64())
	p.Opened, p.Entries = r.Uvarint(), r.Uvarint()
	p.Progress, p.Fault = r.Progress(), string(r.Bytes(MaxFault))
	return r.OK()
}

// A Beacon tells terminals that there is a primary.
type Beacon struct {
	Epoch    Epoch
	Upstream bool    // The upstream answers the primary.
	Clock    Reading // It is the upstream's, if the primary has ever heard it.
}

// AppendTo encodes p.
func (p *Beacon) AppendTo(b []byte) []byte {
	b = AppendBool(AppendUvarint(b, p.Epoch), p.Upstream)
	return p.Clock.AppendTo(b)
}

// Decode reads a beacon.
func (p *Beacon) Decode(body []byte) bool {
	r := Read(body)
	*p = Beacon{Epoch: Epoch(r.Uvarint()), Upstream: r.Bool()}
	p.Clock = r.Reading()
	return r.OK()
}
