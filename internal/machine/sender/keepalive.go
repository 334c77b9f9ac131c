package sender

import (
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// rotation is how many streams each keepalive polls besides the new ones. A backup
// cannot ask for a recount, and takes idle streams up from these.
const rotation = 8

// keepalive is the state with which an uplink keeps all its streams alive by one census.
type keepalive struct {
	censusAt   mono.Time
	through    uint64 // The next census counts the tickets up to this number.
	mayRecount bool   // The last census has not led to a recount yet.
	rotated    int    // The rotation has reached this place among the ends.
}

func (k *keepalive) hurryCensus() { k.censusAt = 0 }

// keepAlive sends the census if it is due, and returns when it must next be called. Since
// that visits every stream, it also trims the idle ones.
func (u *Uplink) keepAlive(now mono.Time) mono.Time {
	if u.ends.Len() == 0 {
		u.censusAt = now.Add(u.hop.Keepalive)
		return mono.Never
	}
	if now < u.censusAt {
		return u.censusAt
	}
	u.censusAt, u.mayRecount = now.Add(u.hop.Keepalive), true
	census := wire.Census{Epoch: u.hop.Epoch, Return: u.returnTo, Through: u.through}
	u.through = 0
	for e := range u.ends.All() {
		e.sweep()
		if !e.Linked() {
			continue
		}
		u.through = max(u.through, e.header.Ticket.Number)
		if !census.Count(&e.header) {
			e.link.PollLater()
		}
	}
	for range min(rotation, u.ends.Len()) {
		u.rotated = (u.rotated + 1) % u.ends.Len()
		u.ends.At(u.rotated).pollLater()
	}
	if census.Sum != 0 {
		u.env.Send(u.route, wire.KindCensus, &census)
	}
	return u.censusAt
}

// Recount polls every stream, for a peer that does not agree with the census. A node and
// the upstream may both say so, and once is enough for the two.
func (u *Uplink) Recount() {
	if !u.mayRecount {
		return
	}
	u.mayRecount = false
	for e := range u.ends.All() {
		e.pollLater()
	}
}

func (e *End) pollLater() {
	if e.Linked() {
		e.link.PollLater()
	}
}
