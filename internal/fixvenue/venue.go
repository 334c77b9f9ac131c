// Package fixvenue is a model of a stock FIX venue, for the demo and the simulator. It
// acknowledges each order and fills it later. It does not deduplicate.
package fixvenue

import (
	"fmt"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/fix"
	"github.com/understudy-ha/understudy/internal/fixwire"
)

// A Conn is one connection to a venue. Its driver sends Out, and then closes it if it is Closed.
type Conn struct {
	Out    []byte
	Closed bool

	in    []byte
	asked bool // A ResendRequest is outstanding.
}

// A Venue has one session, and does no I/O.
type Venue struct {
	// Executed has the ClOrdID of each order that it has consumed, in order.
	Executed []string
	// Sent has the messages of this period. That with number n is at n-1.
	Sent []Sent
	// HeedsPossResend makes it look an order up if that has the flag.
	HeedsPossResend bool
	// Crashes, if set, is asked after each order whether the venue dies before it stores that order's number.
	Crashes func() bool
	// Late leaves acknowledgements to Acknowledge, as where a session feeds a matching engine.
	Late bool

	framer   *fixwire.Framer
	holder   *Conn
	expected fixwire.Number
	unacked  []string
	unfilled []string
	now      time.Time
}

// Sent is a message of the venue's.
type Sent struct {
	Type   string
	Fields []byte
}

// New returns a venue that speaks FIX 4.4.
func New(name, client string) *Venue {
	return &Venue{framer: fixwire.NewFramer("FIX.4.4", name, client), expected: 1}
}

// Holder returns the connection that is logged on, or nil.
func (v *Venue) Holder() *Conn { return v.holder }

// Close ends a connection, which may be nil.
func (v *Venue) Close(c *Conn) {
	if c != nil {
		c.Closed = true
	}
	if c == v.holder {
		v.holder = nil
	}
}

// Reset starts a new period. Orders that are open lapse.
func (v *Venue) Reset() {
	v.Close(v.holder)
	v.Sent, v.expected, v.unacked, v.unfilled = nil, 1, nil, nil
}

// Acknowledge acknowledges the orders that it has consumed, whether or not anyone is logged on.
func (v *Venue) Acknowledge(now time.Time) {
	v.now = now
	for _, id := range v.unacked {
		v.report(id, "0", "0")
	}
	v.unacked, v.unfilled = v.unacked[:0], append(v.unfilled, v.unacked...)
}

// Fill fills up to n of the oldest open orders, whether or not anyone is logged on, and returns how many are left.
func (v *Venue) Fill(now time.Time, n int) (left int) {
	v.now = now
	for ; n > 0 && len(v.unfilled) > 0; n-- {
		v.report(v.unfilled[0], "F", "2")
		v.unfilled = v.unfilled[1:]
	}
	return len(v.unfilled)
}

// Tell sends a message unasked, whether or not anyone is logged on.
func (v *Venue) Tell(msgType string, fields []byte) { v.send(v.holder, msgType, fields) }

func (v *Venue) report(id, execType, status string) {
	fields := fix.Append(fix.Append(nil, fix.ClOrdID, id), fix.OrderID, "V-"+id)
	fields = fix.AppendInt(fields, fix.ExecID, int64(len(v.Sent)+1))
	v.send(v.holder, fixwire.Report, fix.Append(fix.Append(fields, fix.ExecType, execType), fix.OrdStatus, status))
}

func (v *Venue) send(c *Conn, msgType string, fields []byte) {
	v.Sent = append(v.Sent, Sent{msgType, fields})
	if c != nil {
		c.Out = v.framer.Append(c.Out, msgType, fixwire.Number(len(v.Sent)), v.now, fields)
	}
}

// Receive takes bytes from a connection. It returns an error, and closes the connection, if they break the protocol.
func (v *Venue) Receive(now time.Time, c *Conn, b []byte) error {
	v.now, c.in = now, append(c.in, b...)
	var m fixwire.Message
	for !c.Closed {
		size, err := v.framer.Cut(c.in, &m)
		if size > 0 {
			err = v.onMessage(c, &m)
		}
		if err != nil {
			v.Close(c)
		}
		if size == 0 || err != nil {
			return err
		}
		c.in = c.in[size:]
	}
	return nil
}

func (v *Venue) onMessage(c *Conn, m *fixwire.Message) error {
	switch logon := m.Is(fixwire.Logon); {
	case m.Malformed:
		return fmt.Errorf("this message is malformed: %q", m.Raw)
	case logon == (c == v.holder), m.Get(fixwire.ResetSeqNumFlag) != nil:
		return fmt.Errorf("this message is out of place: %q", m.Raw)
	case logon && v.holder != nil:
		v.Close(c)
		return nil
	case m.Number < v.expected:
		v.send(c, fixwire.Logout, fix.Append(nil, fix.Text, fmt.Sprintf("MsgSeqNum too low, expecting %d but received %d", v.expected, m.Number)))
		v.Close(c)
		return nil
	case logon:
		v.holder = c
		v.send(c, fixwire.Logon, fix.Append(fix.Append(nil, fixwire.EncryptMethod, "0"), fixwire.HeartBtInt, m.Get(fixwire.HeartBtInt)))
	}
	if m.Number > v.expected {
		if !c.asked {
			c.asked = true
			v.send(c, fixwire.ResendRequest, fix.AppendInt(fix.AppendInt(nil, fixwire.BeginSeqNo, int64(v.expected)), fixwire.EndSeqNo, 0))
		}
		return nil
	}
	v.expected++
	switch string(m.Type) {
	case fixwire.Logon, fixwire.Heartbeat:
	case fixwire.TestRequest:
		v.send(c, fixwire.Heartbeat, fix.Append(nil, fixwire.TestReqID, m.Get(fixwire.TestReqID)))
	case fixwire.SequenceReset:
		v.expected, c.asked = max(v.expected, fixwire.ParseNumber(m.Get(fixwire.NewSeqNo))), false
	case fixwire.ResendRequest:
		v.replay(c, fixwire.ParseNumber(m.Get(fixwire.BeginSeqNo)), fixwire.ParseNumber(m.Get(fixwire.EndSeqNo)))
	case fixwire.Logout:
		v.send(c, fixwire.Logout, nil)
		v.Close(c)
	default:
		v.onOrder(c, m)
	}
	return nil
}

func (v *Venue) onOrder(c *Conn, m *fixwire.Message) {
	id := string(m.ClOrdID)
	switch side := m.Get(fix.Side); {
	case side != nil && len(side) != 1:
		// An engine with a dictionary refuses it before the application sees its ClOrdID.
		fields := fix.Append(fix.AppendInt(nil, fixwire.RefSeqNum, int64(m.Number)), fixwire.RefMsgType, m.Type)
		v.send(c, fixwire.Reject, fix.Append(fields, fix.Text, "Incorrect data format for value"))
		return
	case m.Is(fixwire.StatusRequest):
		v.report(id, "I", "0")
		return
	case v.HeedsPossResend && m.Get(fixwire.PossResend) != nil && slices.Contains(v.Executed, id):
		v.report(id, "0", "0")
		return
	}
	v.Executed = append(v.Executed, id)
	if v.Crashes != nil && v.Crashes() {
		v.expected--
		v.Close(c)
		return
	}
	if m.OrigClOrdID != nil {
		v.unfilled = slices.DeleteFunc(v.unfilled, func(open string) bool { return open == string(m.OrigClOrdID) })
	}
	if m.Is(fixwire.Cancel) {
		v.report(id, "4", "4")
		return
	}
	v.unacked = append(v.unacked, id)
	if !v.Late {
		v.Acknowledge(v.now)
	}
}

func (v *Venue) replay(c *Conn, first, last fixwire.Number) {
	again := fix.AppendTime(fix.Append(nil, fixwire.PossDupFlag, "Y"), fixwire.OrigSendingTime, v.now)
	for n := max(first, 1); n <= min(last, fixwire.Number(len(v.Sent))); n++ {
		m := v.Sent[n-1]
		if fixwire.IsAdministrative([]byte(m.Type)) {
			m = Sent{fixwire.SequenceReset, fix.AppendInt(fix.Append(nil, fixwire.GapFillFlag, "Y"), fixwire.NewSeqNo, int64(n+1))}
		}
		c.Out = v.framer.Append(c.Out, m.Type, n, v.now, slices.Concat(again, m.Fields))
	}
}
