package wire

import (
	"encoding/binary"
	"net/netip"
)

// Kind is the type of a record. Receivers skip kinds they do not know.
type Kind uint8

// These are the kinds of record.
const (
	KindPadding Kind = 0 // It ends the datagram.

	// These travel under the data key, or a terminal's key that is derived from it.
	// permit.go says which a terminal may send.
	KindFrame      Kind = 1
	KindOpen       Kind = 2
	KindOpened     Kind = 3
	KindClose      Kind = 4
	KindRefused    Kind = 5
	KindProbe      Kind = 6
	KindProbeReply Kind = 7
	KindBeacon     Kind = 8
	KindCensus     Kind = 13
	KindRecount    Kind = 14

	// These are between a node and a terminal's process, whatever its streams.
	KindCheck      Kind = 20 // It carries a challenge, to see whether unicast arrives.
	KindCheckReply Kind = 21 // It echoes that.
	KindListen     Kind = 22 // A tap asks for copies of the responses.
	KindRevoked    Kind = 23 // The terminal's key has been revoked.

	// These travel under the data key, where there is a connector.
	KindRollCall      Kind = 24
	KindRollCallReply Kind = 25
	KindFact          Kind = 19 // It is an early copy of a fact, from one node to the other.

	// These travel under the data key, in a quorum.
	KindDiscover Kind = 16
	KindRoster   Kind = 17

	// These travel under the control key.
	KindHello        Kind = 32
	KindHeartbeat    Kind = 33
	KindGrant        Kind = 34
	KindCommand      Kind = 35
	KindChallenge    Kind = 36
	KindCommandReply Kind = 37

	// These travel under the control key, in a quorum. Frames carry the log there too.
	KindQuorumHeartbeat Kind = 44
	KindRaft            Kind = 45

	// The settings store defines the kinds from KindSettings to KindSettingsLast.
	KindSettings     Kind = 48
	KindSettingsLast Kind = 63
)

const (
	recordHeader = 3 // A record starts with its kind and its length.

	// MaxRecord is the longest record body that fits a datagram at any MTU, unless
	// a terminal sends it.
	MaxRecord = MinDatagram - Overhead - recordHeader
)

// A Datagram is what a machine receives: authentic, and with no records if it
// has been seen before. It and its records are valid only during the call.
type Datagram struct {
	Header
	Source  netip.AddrPort // It is not authenticated, so it is never an identity.
	Records Records
}

// Records is the unread part of a datagram's plaintext.
type Records []byte

// Next returns the next record, or false at the end or at a cut-off record.
func (r *Records) Next() (kind Kind, body []byte, ok bool) {
	b := *r
	if len(b) < recordHeader || Kind(b[0]) == KindPadding {
		return 0, nil, false
	}
	end := recordHeader + int(binary.BigEndian.Uint16(b[1:]))
	if end > len(b) {
		return 0, nil, false
	}
	*r = b[end:]
	return Kind(b[0]), b[recordHeader:end:end], true
}

// AppendRecord adds a record to a datagram's plaintext.
func AppendRecord(b []byte, kind Kind, body []byte) []byte {
	return append(binary.BigEndian.AppendUint16(append(b, byte(kind)), uint16(len(body))), body...)
}
