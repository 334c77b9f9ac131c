package contact

import (
	"net/netip"
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A node sends a terminal's responses to the group until the terminal has echoed a
// check that went by unicast. So a firewall that passes only the groups does no
// harm, and no response waits for ARP or sits in a socket for a host that is gone.

const (
	// checkEvery is the pace of checks while there is traffic, and so about the
	// longest that responses go astray once unicast has stopped arriving.
	checkEvery = 500 * time.Millisecond
	checkWait  = 100 * time.Millisecond
	// trustFor ends unicast to a silent terminal before the kernel gives up its address.
	trustFor = 3 * time.Second
)

// unicast is what a node knows of the direct way to a terminal.
type unicast struct {
	proven    netip.AddrPort // The last check that was echoed went here.
	tried     netip.AddrPort
	challenge wire.Challenge // It is zero once it has been echoed.
	checkAt   mono.Time      // No check is sent before this.
	failsAt   mono.Time      // Unicast is given up if the challenge is open then.
}

func (u *unicast) arrives(now, heard mono.Time) bool {
	return u.proven.IsValid() && now.Sub(heard) <= trustFor && (u.challenge == 0 || now < u.failsAt)
}

// onReply wants the echo from where the check went. Otherwise whoever had passed
// a terminal's datagram off as its own could pass the check on too.
func (u *unicast) onReply(source netip.AddrPort, body []byte) {
	r := wire.Read(body)
	if echo := wire.Challenge(r.Uint64()); echo == u.challenge && echo != 0 && source == u.tried {
		u.proven, u.challenge = source, 0
	}
}

func (m *Machine) checkSoon(now mono.Time, s *sighting) {
	if c := &s.Value; now >= c.checkAt && m.hasGroups() {
		// The jitter keeps terminals that started together from being checked together.
		c.checkAt = now.Add(checkEvery - time.Duration(m.env.Rand.Int64N(int64(checkEvery/4))))
		m.due.Push(s)
	}
}

func (m *Machine) sendChecks(now mono.Time) {
	for m.due.Len() > 0 {
		s := m.due.Pop()
		c := &s.Value
		to := c.proven
		if !c.arrives(now, s.Heard) {
			to, c.proven = c.source, netip.AddrPort{}
		}
		if c.challenge == 0 || to != c.tried {
			c.challenge, c.tried, c.failsAt = wire.Challenge(m.env.Rand.Uint64()|1), to, now.Add(checkWait)
		}
		d := c.delivery(now, s.Heard)
		d.Direct, d.Trial = to, !c.proven.IsValid()
		m.sendCheck(c, d, c.challenge)
	}
}

func (m *Machine) sendCheck(c *contact, d wire.Delivery, challenge wire.Challenge) {
	var record [16]byte
	var body [8]byte
	m.env.Out.AddPacket(toTerminal(c.address), d, wire.AppendRecord(record[:0], wire.KindCheck, challenge.AppendTo(body[:0])))
}
