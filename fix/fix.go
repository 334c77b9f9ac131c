// Package fix reads and builds the messages that terminals exchange with a FIX venue
// through the gateway. Nothing in it allocates, except to report an error.
//
// A message is tag=value fields from 35= on, with no header or trailer. Its fields are
// split by SOH if it has one, and otherwise by "|":
//
//	35=D|11=o1|55=ACME|54=1|38=100|40=1
//
// Package [github.com/understudy-ha/understudy/fix/feed] reads a terminal's reports.
package fix

import (
	"bytes"
	"fmt"
	"strconv"
	"time"
)

// SOH ends each field on the wire.
const SOH = 1

// A Tag is the number of a field.
type Tag int

// These are the tags that most orders and reports need. Any other is written as its number.
const (
	ClOrdID      Tag = 11
	CumQty       Tag = 14
	ExecID       Tag = 17
	LastPx       Tag = 31
	LastQty      Tag = 32
	MsgType      Tag = 35
	OrderID      Tag = 37
	OrderQty     Tag = 38
	OrdStatus    Tag = 39
	OrdType      Tag = 40
	OrigClOrdID  Tag = 41
	Price        Tag = 44
	Side         Tag = 54
	Symbol       Tag = 55
	Text         Tag = 58
	TransactTime Tag = 60
	ExecType     Tag = 150
	LeavesQty    Tag = 151
)

// A Scanner reads a message's fields in order.
type Scanner struct {
	Tag   Tag
	Value []byte // It is a part of the message.

	rest      []byte
	separator byte
	dataTag   Tag // The last field gave the length of this one, which may hold separators.
	dataSize  int
	err       error
}

// Scan returns a scanner that stands before the message's first field.
func Scan(message []byte) Scanner { return Scanner{rest: message, separator: separatorOf(message)} }

func separatorOf(message []byte) byte {
	if bytes.IndexByte(message, SOH) >= 0 {
		return SOH
	}
	return '|'
}

const maxTagDigits = 9

// Next moves to the next field. It returns false at the end, or at a field that is malformed.
func (s *Scanner) Next() bool {
	if len(s.rest) == 0 {
		return false
	}
	tag, digits := Tag(0), 0
	for digits < min(len(s.rest), maxTagDigits) && s.rest[digits]-'0' <= 9 {
		tag = 10*tag + Tag(s.rest[digits]-'0')
		digits++
	}
	// Parsers disagree on whether 011 is 11, so a leading zero is malformed.
	if digits == 0 || s.rest[0] == '0' || digits == len(s.rest) || s.rest[digits] != '=' {
		return s.fail(fmt.Errorf("%.20q does not start with a tag and =", s.rest))
	}
	rest := s.rest[digits+1:]
	size := s.dataSize
	if tag != s.dataTag {
		size = bytes.IndexByte(rest, s.separator)
	}
	if size < 0 {
		size = len(rest)
	}
	if size > len(rest) || size < len(rest) && rest[size] != s.separator {
		return s.fail(fmt.Errorf("tag %d does not have the length that the field before it gives", tag))
	}
	s.Tag, s.Value, s.rest = tag, rest[:size:size], rest[min(size+1, len(rest)):]
	s.dataTag = tag.Data()
	if s.dataTag == 0 {
		return true
	}
	n, ok := Int(s.Value)
	if !ok || n < 0 || n > 1<<30 {
		return s.fail(fmt.Errorf("tag %d must be a length", tag))
	}
	s.dataSize = int(n)
	return true
}

func (s *Scanner) fail(err error) bool {
	s.rest, s.err = nil, err
	return false
}

// Err says why Next stopped before the end, if it did.
func (s *Scanner) Err() error { return s.err }

// Data returns the data field whose length t gives, or zero if it gives none.
func (t Tag) Data() Tag {
	switch t {
	case 93:
		return 89
	case 90, 95, 212, 348, 350, 352, 354, 356, 358, 360, 362, 364, 445, 618, 621, 1184, 1277, 1280, 1282, 1397, 1401, 1403, 1468:
		return t + 1
	}
	return 0
}

// Get returns the value of the first field with the tag, or nil if there is none.
func Get(message []byte, tag Tag) []byte {
	for s := Scan(message); s.Next(); {
		if s.Tag == tag {
			return s.Value
		}
	}
	return nil
}

// Int reads a whole number of up to 18 digits.
func Int(value []byte) (n int64, ok bool) {
	digits, negative := bytes.CutPrefix(value, []byte("-"))
	for _, c := range digits {
		if c-'0' > 9 {
			return 0, false
		}
		n = 10*n + int64(c-'0')
	}
	if len(digits) == 0 || len(digits) > 18 {
		return 0, false
	}
	if negative {
		return -n, true
	}
	return n, true
}

// Append adds a field and an SOH to a message. A value that holds an SOH would become
// further fields, so Append spoils the message instead, and the gateway rejects it.
func Append[T string | []byte](message []byte, tag Tag, value T) []byte {
	message = appendTag(message, tag)
	start := len(message)
	message = append(message, value...)
	if i := bytes.IndexByte(message[start:], SOH); i >= 0 {
		message = append(message[:start+i], "\x01an SOH in a value"...)
	}
	return append(message, SOH)
}

// AppendInt adds a field whose value is a whole number.
func AppendInt(message []byte, tag Tag, n int64) []byte {
	return append(strconv.AppendInt(appendTag(message, tag), n, 10), SOH)
}

// AppendTime adds a field whose value is a time, in UTC and to the millisecond.
func AppendTime(message []byte, tag Tag, t time.Time) []byte {
	return append(t.UTC().AppendFormat(appendTag(message, tag), "20060102-15:04:05.000"), SOH)
}

func appendTag(message []byte, tag Tag) []byte {
	return append(strconv.AppendInt(message, int64(tag), 10), '=')
}
