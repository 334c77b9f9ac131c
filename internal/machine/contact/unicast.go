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
	// checkEvery is the pace of checks while there is traffic.
	checkEvery = 500 * time.Millisecond
	// A check is sent again if its terminal is heard so long after it, with no echo.
	// A terminal that is merely slow is not heard either, and so keeps its unicast:
	// sending it to the group would only add to everybody's load.
	checkWait = 100 * time.Millisecond
	maxMisses = 2
	// After trustFor of silence the kernel may give up a terminal's address, so what
	// is still sent to it goes as a trial.
	trustFor = 3 * time.Second
)

// unicast is what a node knows of the direct way to a terminal.
type unicast struct {
	proven    netip.AddrPort // The last check that was echoed went here.
	tried     netip.AddrPort
	challenge wire.Challenge // It is zero once it has been echoed.
	checkedAt mono.Time
	checkAt   mono.Time // The next check is due then, unless one is missed.
	misses    int
}

// onReply wants the echo from where the check went. Otherwise whoever had passed
// a terminal's datagram off as its own could pass the check on too.
func (u *unicast) onReply(source netip.AddrPort, body []byte) {
	r := wire.Read(body)
	if echo := wire.Challenge(r.Uint64()); echo == u.challenge && echo != 0 && source == u.tried {
		u.proven, u.challenge, u.misses = source, 0, 0
	}
}

// checkSoon is called when a terminal has been heard.
func (m *Machine) checkSoon(now mono.Time, s *sighting) {
	c := &s.Value
	missed := c.challenge != 0 && c.proven.IsValid() && now.Sub(c.checkedAt) >= checkWait
	if !m.hasGroups() || !missed && now < c.checkAt {
		return
	}
	if missed {
		c.misses++
	}
	// The jitter keeps terminals that started together from being checked together.
	c.checkedAt, c.checkAt = now, now.Add(checkEvery-time.Duration(m.env.Rand.Int64N(int64(checkEvery/4))))
	m.due.Push(s)
}

func (m *Machine) sendChecks(now mono.Time) {
	for m.due.Len() > 0 {
		s := m.due.Pop()
		c := &s.Value
		to := c.proven
		if !to.IsValid() || c.misses >= maxMisses {
			to, c.proven = c.source, netip.AddrPort{}
		}
		if c.challenge == 0 || to != c.tried {
			c.challenge, c.tried = wire.Challenge(m.env.Rand.Uint64()|1), to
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
