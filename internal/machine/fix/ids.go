package fix

import (
	"hash/maphash"
	"slices"

	tag "github.com/understudy-ha/understudy/fix"
	"github.com/understudy-ha/understudy/internal/fixwire"
)

// An idHash stands for a ClOrdID or an OrderID. Its seed is secret, so nobody can aim for a collision.
type idHash uint64

func (l *log) hash(id []byte) idHash { return idHash(maphash.Bytes(l.seed, id)) }

// A use is what the log has of one ClOrdID. Zero stands for none.
type use struct {
	order number      // The last order with it was written here.
	asked fingerprint // It is that order's.
	reply number      // This is the venue's first message that answers it.
}

// An ownership is what the log has of one OrderID.
type ownership struct {
	owner  ownerID
	newest number // It lasts as long as this report is kept.
}

// addUse reports whether it is news that an order was written with a ClOrdID.
func (b *book) addUse(id idHash, at number, asked fingerprint) bool {
	u := b.uses[id]
	if at <= u.order || uint64(at) < b.orders.floor {
		return false
	}
	b.uses[id] = use{order: at, asked: asked, reply: u.reply}
	return true
}

// namedID returns the ClOrdID of the request to which a message of the venue's could be the reply.
func namedID(m *fixwire.Message) []byte {
	if m.Rejects() && m.RefID != nil {
		return m.RefID
	}
	return m.ClOrdID
}

// indexIDs notes what a message of the venue's shows of its ClOrdID and its OrderID.
func (l *log) indexIDs(b *book, m *fixwire.Message, owner ownerID) {
	if id := namedID(m); id != nil && !m.Status && string(m.RefType) != fixwire.StatusRequest {
		h := l.hash(id)
		if u := b.uses[h]; u.reply == 0 || m.Number < u.reply {
			u.reply = m.Number
			b.uses[h] = u
		}
	}
	// Only a report on a live order counts. A rejection may echo whatever OrderID it was given.
	if !m.Is(fixwire.Report) || m.Status || m.OrderID == nil || m.ClOrdID == nil {
		return
	}
	h := l.hash(m.OrderID)
	if known, ok := b.owners[h]; ok {
		b.owners[h] = ownership{known.owner, max(known.newest, m.Number)}
	} else if string(m.Get(tag.OrdStatus)) != "8" {
		b.owners[h] = ownership{owner, m.Number}
	}
}

// forgetIDs drops the ids of a message that is no longer kept, unless a later message has them too.
func (l *log) forgetIDs(b *book, message []byte) {
	for _, t := range [...]tag.Tag{tag.ClOrdID, fixwire.BusinessRejectRefID} {
		h := l.hash(tag.Get(message, t))
		if u := b.uses[h]; uint64(u.order) < b.orders.floor && uint64(u.reply) < b.inbound.floor {
			delete(b.uses, h)
		}
	}
	if h := l.hash(tag.Get(message, tag.OrderID)); uint64(b.owners[h].newest) < b.inbound.floor {
		delete(b.owners, h)
	}
}

// isAnothers reports whether an OrderID is known not to be the asker's. An order can outlive
// its period, and a venue can use an id again, so the newest period that knows it decides.
func (l *log) isAnothers(orderID idHash, asker ownerID) bool {
	for _, b := range slices.Backward(l.books) {
		if known, ok := b.owners[orderID]; ok {
			return known.owner != asker
		}
	}
	return false
}
