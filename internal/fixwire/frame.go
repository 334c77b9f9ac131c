// Package fixwire has the formats of the FIX connector: a session's frames on the way
// to the venue, and the text in which terminals read their feeds.
package fixwire

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/understudy-ha/understudy/fix"
)

// These are the tags of the session layer, and others that only the gateway reads.
const (
	BeginSeqNo          fix.Tag = 7
	EndSeqNo            fix.Tag = 16
	ExecTransType       fix.Tag = 20
	MsgSeqNum           fix.Tag = 34
	NewSeqNo            fix.Tag = 36
	PossDupFlag         fix.Tag = 43
	RefSeqNum           fix.Tag = 45
	SenderCompID        fix.Tag = 49
	SendingTime         fix.Tag = 52
	TargetCompID        fix.Tag = 56
	PossResend          fix.Tag = 97
	EncryptMethod       fix.Tag = 98
	HeartBtInt          fix.Tag = 108
	TestReqID           fix.Tag = 112
	OrigSendingTime     fix.Tag = 122
	GapFillFlag         fix.Tag = 123
	ResetSeqNumFlag     fix.Tag = 141
	RefMsgType          fix.Tag = 372
	BusinessRejectRefID fix.Tag = 379
	NextExpectedSeqNum  fix.Tag = 789
	DefaultApplVerID    fix.Tag = 1137
)

// These are the types of message that the gateway tells apart.
const (
	Heartbeat      = "0"
	TestRequest    = "1"
	ResendRequest  = "2"
	Reject         = "3"
	SequenceReset  = "4"
	Logout         = "5"
	Logon          = "A"
	Report         = "8"
	News           = "B"
	NewOrder       = "D"
	Cancel         = "F"
	Replace        = "G"
	StatusRequest  = "H"
	BusinessReject = "j"
)

// IsAdministrative reports whether messages of a type belong to the session layer.
func IsAdministrative(msgType []byte) bool {
	return len(msgType) == 1 && (msgType[0] >= '0' && msgType[0] <= '5' || msgType[0] == 'A')
}

// IsRouting reports whether a tag is one of the header's that name a desk or a place, such as SenderSubID.
func IsRouting(t fix.Tag) bool {
	return t == 50 || t == 57 || t == 115 || t == 116 || t == 128 || t == 129 || t >= 142 && t <= 145
}

// IsSession reports whether a tag belongs to the header or the trailer, and is neither MsgType nor for routing.
func IsSession(t fix.Tag) bool {
	switch t {
	case 8, 9, 10, MsgSeqNum, PossDupFlag, SenderCompID, SendingTime, TargetCompID, 89, 90, 91, 93, PossResend,
		OrigSendingTime, 212, 213, 347, 369, 370, 627, 628, 629, 630, 1128, 1129, 1156:
		return true
	}
	return false
}

// A Number is a MsgSeqNum.
type Number uint64

// MaxNumber is far beyond any session's numbers, and keeps their sums from wrapping.
const MaxNumber Number = 1 << 40

// ParseNumber returns zero unless value is a number from 1 to MaxNumber.
func ParseNumber(value []byte) Number {
	n, ok := fix.Int(value)
	if !ok || n < 0 || Number(n) > MaxNumber {
		return 0
	}
	return Number(n)
}

// MaxBody bounds a message from the other side.
const MaxBody = 128 << 10

const trailerSize = len("10=000\x01")

// A Framer is one side's way to put a header and a trailer on messages, and to find the other side's.
type Framer struct {
	start          string
	sender, target string
	header         []byte
	stamp          []byte // It is the SendingTime field for the millisecond stampedAt.
	stampedAt      int64
}

// NewFramer returns the framer of the side named sender.
func NewFramer(version, sender, target string) *Framer {
	return &Framer{start: "8=" + version + "\x019=", sender: sender, target: target}
}

// Append adds a whole message to b. Each of fields ends in SOH, and any of the header come first.
func (f *Framer) Append(b []byte, msgType string, n Number, at time.Time, fields []byte) []byte {
	if ms := at.UnixMilli(); ms != f.stampedAt || f.stamp == nil {
		f.stamp, f.stampedAt = fix.AppendTime(f.stamp[:0], SendingTime, at), ms
	}
	h := fix.AppendInt(fix.Append(f.header[:0], fix.MsgType, msgType), MsgSeqNum, int64(n))
	f.header = append(fix.Append(fix.Append(h, SenderCompID, f.sender), TargetCompID, f.target), f.stamp...)
	start := len(b)
	b = append(strconv.AppendInt(append(b, f.start...), int64(len(f.header)+len(fields)), 10), fix.SOH)
	b = append(append(b, f.header...), fields...)
	t := trailer(b[start:])
	return append(b, t[:]...)
}

func trailer(message []byte) [trailerSize]byte {
	var sum byte
	for _, c := range message {
		sum += c
	}
	return [...]byte{'1', '0', '=', '0' + sum/100, '0' + sum/10%10, '0' + sum%10, fix.SOH}
}

// Cut reads the message at the start of a connection's bytes into m. Its size is
// zero if more bytes are needed. After an error the connection is of no use.
func (f *Framer) Cut(b []byte, m *Message) (size int, err error) {
	if n := min(len(b), len(f.start)); string(b[:n]) != f.start[:n] {
		return 0, fmt.Errorf("%.24q is not the start of a %s message", b, f.start[2:len(f.start)-3])
	}
	rest := b[min(len(b), len(f.start)):]
	digits, rest, whole := bytes.Cut(rest, []byte{fix.SOH})
	if !whole && len(digits) < 10 {
		return 0, nil
	}
	length := ParseNumber(digits)
	if !whole || length == 0 || length > MaxBody {
		return 0, fmt.Errorf("a message's BodyLength is %.12q; the limit is %d", digits, MaxBody)
	}
	end := len(b) - len(rest) + int(length)
	if len(b) < end+trailerSize {
		return 0, nil
	}
	if t := trailer(b[:end]); b[end-1] != fix.SOH || !bytes.Equal(b[end:end+trailerSize], t[:]) {
		return 0, errors.New("a message has the wrong BodyLength or CheckSum")
	}
	size = end + trailerSize
	if err := m.Parse(b[:size]); err != nil {
		return 0, err
	}
	if string(m.sender) != f.target || string(m.target) != f.sender {
		return 0, fmt.Errorf("a message is from %.32q to %.32q, not from %q to %q", m.sender, m.target, f.target, f.sender)
	}
	return size, nil
}

// A Message is a whole message, with the first of each field that the gateway goes by.
type Message struct {
	Raw     []byte
	Type    []byte
	Number  Number
	PossDup bool
	// Malformed says that only the header could be read, so the fields below are unset.
	Malformed bool

	ClOrdID, OrigClOrdID, OrderID []byte
	RefID, RefType                []byte // A rejection names its request by these, or by RefNumber.
	RefNumber                     Number
	Status                        bool // It is a report that answers a status request.

	sender, target []byte
}

// Parse reads a whole message.
func (m *Message) Parse(raw []byte) error {
	*m = Message{Raw: raw}
	s := fix.Scan(raw)
	first := func(field *[]byte) {
		if *field == nil {
			*field = s.Value
		}
	}
	for s.Next() {
		switch s.Tag {
		case fix.MsgType:
			first(&m.Type)
		case MsgSeqNum:
			m.Number = ParseNumber(s.Value)
		case PossDupFlag:
			m.PossDup = string(s.Value) == "Y"
		case SenderCompID:
			first(&m.sender)
		case TargetCompID:
			first(&m.target)
		case fix.ClOrdID:
			first(&m.ClOrdID)
		case fix.OrigClOrdID:
			first(&m.OrigClOrdID)
		case fix.OrderID:
			first(&m.OrderID)
		case BusinessRejectRefID:
			first(&m.RefID)
		case RefMsgType:
			first(&m.RefType)
		case RefSeqNum:
			m.RefNumber = ParseNumber(s.Value)
		case fix.ExecType:
			m.Status = m.Status || string(s.Value) == "I"
		case ExecTransType:
			m.Status = m.Status || string(s.Value) == "3"
		default:
		}
	}
	hasHeader := len(m.Type) > 0 && m.Number != 0
	switch {
	case s.Err() != nil && hasHeader && (!IsAdministrative(m.Type) || m.Is(Reject)):
		// The other side replays such a message on each new connection, so an error would end them all.
		*m = Message{Raw: raw, Type: m.Type, Number: m.Number, PossDup: m.PossDup, Malformed: true, sender: m.sender, target: m.target}
	case s.Err() != nil:
		return fmt.Errorf("a message is malformed: %w", s.Err())
	case !hasHeader:
		return errors.New("a message lacks its MsgType or its MsgSeqNum")
	}
	return nil
}

// Is reports whether m has the given type.
func (m *Message) Is(msgType string) bool { return string(m.Type) == msgType }

// Rejects reports whether m is the session's or the application's rejection of a message.
func (m *Message) Rejects() bool { return m.Is(Reject) || m.Is(BusinessReject) }

// Get returns the value of m's first field with the tag, or nil.
func (m *Message) Get(tag fix.Tag) []byte { return fix.Get(m.Raw, tag) }
