package fix

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/understudy-ha/understudy/config"
	tag "github.com/understudy-ha/understudy/fix"
	"github.com/understudy-ha/understudy/internal/fixwire"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/mono"
)

// maxOrder bounds a request, and with the window what a slow venue can leave unread.
const maxOrder = 16 << 10

// An order is a request for the venue, from its delivery until its outcome.
type order struct {
	receiver.Delivery
	lane *lane

	msgType  string
	fields   []byte // They are as on the wire, after the session's header.
	clOrdID  idHash
	asked    fingerprint
	orderID  idHash // It is zero if the request has none.
	doubtful bool   // Another request under its idempotency key may have been sent.

	staleAt   mono.Time // It is not written after this.
	giveUpAt  mono.Time // It is zero unless the order waits for its reply.
	writtenAt number    // It is zero unless this connection wrote it.
	answered  bool
	sameID    *order // It is the next that waits under the same ClOrdID.
}

// parse checks a request and gives it its form for the wire. The verdict depends only on
// the file, the request and the prefix, so that both nodes reach the same one.
func (o *order) parse(cfg *config.FIX, prefix string, hash func([]byte) idHash) error {
	if len(o.Body) > maxOrder {
		return fmt.Errorf("it has %d bytes; the limit is %d", len(o.Body), maxOrder)
	}
	s := tag.Scan(o.Body)
	if !s.Next() || s.Tag != tag.MsgType {
		return errors.New("a FIX message must start with its type and have no header, as in 35=D|11=o1|55=ACME|54=1|38=100|40=1")
	}
	o.msgType = allowedType(cfg, s.Value)
	if o.msgType == "" {
		return fmt.Errorf("messages of type %.8q do not pass: D, F, G and H do, and those in fix.message_types", s.Value)
	}
	seen := make([]tag.Tag, 0, 16) // These may come only once.
	header, data := 0, tag.Tag(0)
	for s.Next() {
		if err := checkField(cfg, &s, data); err != nil {
			return err
		}
		data = s.Tag.Data()
		isID, routing := s.Tag == tag.ClOrdID || s.Tag == tag.OrigClOrdID, fixwire.IsRouting(s.Tag)
		if isID || routing || s.Tag == tag.OrderID || isTerm(o.msgType, s.Tag) {
			if slices.Contains(seen, s.Tag) {
				return fmt.Errorf("tag %d comes twice", s.Tag)
			}
			seen = append(seen, s.Tag)
		}
		start := len(o.fields)
		o.fields = append(strconv.AppendInt(o.fields, int64(s.Tag), 10), '=')
		valueAt := len(o.fields)
		if isID {
			o.fields = append(o.fields, prefix...)
		}
		o.fields = append(o.fields, s.Value...)
		switch value := o.fields[valueAt:]; {
		case isID && len(value) > cfg.MaxID:
			return fmt.Errorf("tag %d is too long: with the prefix %q it has %d bytes, and fix.max_id is %d", s.Tag, prefix, len(value), cfg.MaxID)
		case s.Tag == tag.ClOrdID:
			o.clOrdID = hash(value)
		case s.Tag == tag.OrderID:
			o.orderID = hash(value)
		}
		o.fields = append(o.fields, tag.SOH)
		if routing {
			rotate(o.fields[header:], start-header)
			header += len(o.fields) - start
		}
	}
	switch {
	case s.Err() != nil:
		return s.Err()
	case data != 0:
		return fmt.Errorf("tag %d must follow its length", data)
	case !slices.Contains(seen, tag.ClOrdID):
		return errors.New("it lacks a ClOrdID (11), by which its reply is known")
	case (o.msgType == fixwire.Cancel || o.msgType == fixwire.Replace) && !slices.Contains(seen, tag.OrigClOrdID):
		return errors.New("a cancel or a replace needs an OrigClOrdID (41)")
	}
	return nil
}

// isTerm reports whether a tag says what is traded, for whom or at what price. Of two, a
// Processor's limit could read the first, and the venue the last. Other types can have them in groups.
func isTerm(msgType string, t tag.Tag) bool {
	const account, timeInForce, stopPx, cashOrderQty = 1, 59, 99, 152
	switch t {
	case account, tag.OrderQty, tag.OrdType, tag.Price, tag.Side, tag.Symbol, timeInForce, stopPx, cashOrderQty:
		return slices.Contains(usualTypes, msgType)
	default:
		return false
	}
}

// rotate moves the first n bytes to the end.
func rotate(b []byte, n int) {
	slices.Reverse(b[:n])
	slices.Reverse(b[n:])
	slices.Reverse(b)
}

func allowedType(cfg *config.FIX, value []byte) string {
	for _, types := range [...][]string{usualTypes, cfg.MessageTypes} {
		for _, t := range types {
			if t == string(value) {
				return t
			}
		}
	}
	return ""
}

var usualTypes = []string{fixwire.NewOrder, fixwire.Cancel, fixwire.Replace, fixwire.StatusRequest}

// checkField is given the data field, if any, whose length the last field gave.
func checkField(cfg *config.FIX, s *tag.Scanner, data tag.Tag) error {
	switch {
	case data != 0 && s.Tag != data:
		return fmt.Errorf("tag %d must follow its length", data)
	case s.Tag == tag.MsgType:
		return errors.New("tag 35 comes twice")
	case fixwire.IsSession(s.Tag):
		return fmt.Errorf("tag %d belongs to the session, and the gateway sets it: leave it out", s.Tag)
	case fixwire.IsRouting(s.Tag) && !slices.Contains(cfg.HeaderTags, int(s.Tag)):
		return fmt.Errorf("tag %d belongs to the header, and passes only if fix.header_tags lists it", s.Tag)
	case len(s.Value) == 0:
		return fmt.Errorf("tag %d has no value", s.Tag)
	case bytes.IndexByte(s.Value, tag.SOH) >= 0:
		return fmt.Errorf("tag %d has an SOH inside its value", s.Tag)
	case data == 0 && slices.ContainsFunc(s.Value, func(c byte) bool { return c < ' ' }):
		return fmt.Errorf("tag %d has a control character in its value", s.Tag)
	}
	return nil
}

// A fingerprint stands for what an order asks, and who asks it. It is never zero.
type fingerprint uint64

// fingerprintOf leaves out the time, which a terminal that sends an order again may well renew.
// The terminal counts, since with a shared feed two may happen on one id for like orders, and mean two.
func fingerprintOf(terminal, msgType string, fields []byte) fingerprint {
	sum := xxhash.Sum64String(terminal)*31 + xxhash.Sum64String(msgType)
	for s := tag.Scan(fields); s.Next(); {
		if !fixwire.IsSession(s.Tag) && s.Tag != tag.MsgType && s.Tag != tag.TransactTime {
			sum = sum*31 + xxhash.Sum64(s.Value) + uint64(s.Tag)
		}
	}
	return fingerprint(max(sum, 1))
}

// mayHaveBeenSent reports whether the venue can have had this very request before the present connection.
func (o *order) mayHaveBeenSent() bool {
	if !o.lane.cleared {
		return o.Redelivered
	}
	return o.Seq <= o.lane.through || o.doubtful
}

// matches reports whether the order is the request that has used its ClOrdID. If only the
// venue's reply to that one is known, a later request cannot be told from a different one.
func (o *order) matches(u use) bool {
	if u.asked == 0 {
		return o.mayHaveBeenSent()
	}
	return o.asked == u.asked
}

// fits reports whether a message that names the order can be its reply.
func (o *order) fits(m *fixwire.Message) bool {
	switch {
	case m.Rejects():
		return m.RefType == nil || string(m.RefType) == o.msgType
	case o.msgType == fixwire.StatusRequest:
		return m.Status
	case o.msgType == fixwire.NewOrder:
		return m.Is(fixwire.Report) && !m.Status
	}
	return !m.Status
}
