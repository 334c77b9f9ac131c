package wire

import (
	"encoding/binary"
	"math"
	"time"
)

// MaxEchoes bounds the challenges that one Hello echoes.
const MaxEchoes = 16

// A Hello leads a member's heartbeats and grants. It says who sends them, and
// proves to the others that it is no recording.
type Hello struct {
	Name      []byte
	Started   int64 // It is in Unix nanoseconds, and only breaks ties.
	Listening bool  // It has just started, and takes no role yet.
	Challenge Challenge
	Echoes    []Challenge

	Destination Destination // It is zero from an arbiter.
	Astray      bool        // It would send requests elsewhere than the last primary did.
	Tenure      Tenure      // It is the latest that the member knows of.
}

// A Destination is a digest of where a node's file sends requests.
type Destination uint64

// A Tenure is one node's time as primary. Every member repeats the latest, so that
// it outlives that node.
type Tenure struct {
	Epoch       Epoch
	Began       int64 // It is in Unix nanoseconds, by that node's clock.
	Destination Destination
}

// AppendTo encodes h.
func (h *Hello) AppendTo(b []byte) []byte {
	b = AppendBool(AppendUvarint(AppendBytes(b, h.Name), h.Started), h.Listening)
	b = AppendUvarint(h.Challenge.AppendTo(b), len(h.Echoes))
	for _, c := range h.Echoes {
		b = c.AppendTo(b)
	}
	b = AppendUvarint(AppendBool(binary.BigEndian.AppendUint64(b, uint64(h.Destination)), h.Astray), h.Tenure.Epoch)
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, uint64(h.Tenure.Began)), uint64(h.Tenure.Destination))
}

// Decode reads a hello, reusing h.Echoes.
func (h *Hello) Decode(body []byte) bool {
	r := Read(body)
	*h = Hello{Name: r.Bytes(MaxName), Started: int64(r.Uvarint()), Listening: r.Bool(),
		Challenge: Challenge(r.Uint64()), Echoes: h.Echoes[:0]}
	for range r.UpTo(MaxEchoes) {
		h.Echoes = append(h.Echoes, Challenge(r.Uint64()))
	}
	h.Destination, h.Astray = Destination(r.Uint64()), r.Bool()
	h.Tenure = Tenure{Epoch(r.Uvarint()), int64(r.Uint64()), Destination(r.Uint64())}
	return r.OK()
}

// Depths counts the requests in a node's three queues.
type Depths struct{ Pending, Sent, Confirmed int }

// Sense is something that a working node hears.
type Sense int

// These are the senses.
const (
	SenseProbeReplies Sense = iota // Only replies to its own probes count.
	SenseRequests
	SenseConfirms

	Senses = iota
)

// A Heartbeat is what a node tells the other members each beat.
type Heartbeat struct {
	Challenge Challenge // Grants echo it.
	Epoch     Epoch     // It is zero from a backup.
	Highest   Epoch     // The node has seen no higher epoch anywhere.
	Ready     bool      // It would take the primary's role.
	Warm      bool      // It has overheard a primary, or been one, so it holds the queues.
	Upstream  bool      // The upstream answers it, and reports no fault.
	Transfer  Reason    // If set, it has just given up the role for this reason, and its peer should take it.
	DeadEpoch Epoch     // It has proof that the primary of this epoch is dead.
	Reason    Reason    // This is why it is primary.
	WatchPort uint16    // Its kernel will report its death on this port.
	Uptime    time.Duration
	Heard     [Senses]uint64 // Each counts the beats in which that sense was heard.
	Depths    Depths
	Clock     Reading // It is the upstream's or the connector's, as in a Beacon.
}

// AppendTo encodes h.
func (h *Heartbeat) AppendTo(b []byte) []byte {
	b = AppendUvarint(AppendUvarint(h.Challenge.AppendTo(b), h.Epoch), h.Highest)
	b = AppendBool(AppendBool(AppendBool(b, h.Ready), h.Warm), h.Upstream)
	b = AppendUvarint(append(b, byte(h.Transfer)), h.DeadEpoch)
	b = AppendUvarint(AppendUvarint(append(b, byte(h.Reason)), h.WatchPort), h.Uptime)
	for _, n := range h.Heard {
		b = AppendUvarint(b, n)
	}
	b = AppendUvarint(AppendUvarint(AppendUvarint(b, h.Depths.Pending), h.Depths.Sent), h.Depths.Confirmed)
	return h.Clock.AppendTo(b)
}

// Decode reads a heartbeat.
func (h *Heartbeat) Decode(body []byte) bool {
	r := Read(body)
	*h = Heartbeat{Challenge: Challenge(r.Uint64()), Epoch: Epoch(r.Uvarint()), Highest: Epoch(r.Uvarint()),
		Ready: r.Bool(), Warm: r.Bool(), Upstream: r.Bool(), Transfer: Reason(r.Byte()), DeadEpoch: Epoch(r.Uvarint()),
		Reason: Reason(r.Byte()), WatchPort: uint16(r.UpTo(math.MaxUint16)), Uptime: r.Duration()}
	for i := range h.Heard {
		h.Heard[i] = r.Uvarint()
	}
	h.Depths = Depths{r.UpTo(math.MaxInt32), r.UpTo(math.MaxInt32), r.UpTo(math.MaxInt32)}
	h.Clock = r.Reading()
	return r.OK()
}

// A Grant is an arbiter's answer to one heartbeat.
type Grant struct {
	Echo     Challenge
	Primary  bool // The node may be primary. To a backup, this is an offer.
	Weight   uint16
	Validity time.Duration
	Highest  Epoch // The arbiter has seen no higher epoch.
	Replaces Epoch // If set, the primary of this epoch is alive but cannot work.
	Reason   Reason
}

// AppendTo encodes g.
func (g *Grant) AppendTo(b []byte) []byte {
	b = AppendUvarint(AppendBool(g.Echo.AppendTo(b), g.Primary), g.Weight)
	b = AppendUvarint(AppendUvarint(AppendUvarint(b, g.Validity), g.Highest), g.Replaces)
	return append(b, byte(g.Reason))
}

// Decode reads a grant.
func (g *Grant) Decode(body []byte) bool {
	r := Read(body)
	*g = Grant{Echo: Challenge(r.Uint64()), Primary: r.Bool(), Weight: uint16(r.UpTo(math.MaxUint16)),
		Validity: r.Duration(), Highest: Epoch(r.Uvarint()),
		Replaces: Epoch(r.Uvarint()), Reason: Reason(r.Byte())}
	return r.OK()
}

// Reason is why a role changed.
type Reason uint8

// These are the reasons. The three from ReasonUpstream on follow the order of the senses.
const (
	ReasonNone Reason = iota
	ReasonVacant
	ReasonSilent
	ReasonDied
	ReasonUpstream
	ReasonDeafToRequests
	ReasonDeafToConfirms
	ReasonSwitchover
	ReasonShutdown
	ReasonDrained
	ReasonPromoted
	ReasonSuperseded
	ReasonMinority
	ReasonDisk
)

var reasons = [...]string{
	ReasonNone:           "",
	ReasonVacant:         "no node was primary",
	ReasonSilent:         "the primary missed its heartbeats",
	ReasonDied:           "the primary's process died",
	ReasonUpstream:       "the primary could not reach the upstream",
	ReasonDeafToRequests: "the primary did not hear requests",
	ReasonDeafToConfirms: "the primary did not hear confirms",
	ReasonSwitchover:     "an operator asked for a switchover",
	ReasonShutdown:       "the primary was shutting down",
	ReasonDrained:        "the primary was drained",
	ReasonPromoted:       "an operator promoted it",
	ReasonSuperseded:     "a higher epoch is in use",
	ReasonMinority:       "it lost touch with the majority",
	ReasonDisk:           "the primary's disk did not answer",
}

func (r Reason) String() string {
	if int(r) >= len(reasons) {
		return "a reason that this release does not know"
	}
	return reasons[r]
}
