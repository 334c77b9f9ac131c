package wire

// A RollCall is the body of KindRollCall, with which a connector asks a terminal
// whether a stream is live, and of KindRollCallReply, the answer. A node does not run
// a stream's requests on the word of segments alone, which may be recordings.
type RollCall struct {
	Stream    StreamID
	Ticket    Ticket
	Epoch     Epoch // The node that asks has this epoch.
	Challenge Challenge

	// Only the answer has these.
	Round  Round     // The stream's segments carry it from now on.
	Held   Seq       // The terminal holds the outcomes up to here.
	Newest Seq       // No later request was numbered before this answer.
	Clocks []Reading // The stream's requests have their deadlines in these.
	// Earlier has the challenges that began the rounds just before this one, newest first.
	// Both nodes may have missed their answers.
	Earlier []Challenge
}

// MaxEarlier bounds the challenges that one answer repeats.
const MaxEarlier = 16

// MaxClocks bounds the readings in one answer.
const MaxClocks = 16

// A Round counts the roll calls that a stream has answered. It tells a node that
// another has taken the stream up since it did.
type Round uint64

// AppendTo encodes c.
func (c *RollCall) AppendTo(b []byte) []byte {
	b = c.Ticket.AppendTo(append(b, c.Stream[:]...))
	b = c.Challenge.AppendTo(AppendUvarint(b, c.Epoch))
	b = AppendUvarint(AppendUvarint(AppendUvarint(b, c.Round), c.Held), c.Newest)
	b = AppendUvarint(b, len(c.Clocks))
	for _, reading := range c.Clocks {
		b = reading.AppendTo(b)
	}
	b = AppendUvarint(b, len(c.Earlier))
	for _, challenge := range c.Earlier {
		b = challenge.AppendTo(b)
	}
	return b
}

// Decode reads a roll call or its answer.
func (c *RollCall) Decode(body []byte) bool {
	r := Read(body)
	r.Fill(c.Stream[:])
	c.Ticket, c.Epoch, c.Challenge = r.Ticket(), Epoch(r.Uvarint()), Challenge(r.Uint64())
	c.Round, c.Held, c.Newest = Round(r.Uvarint()), r.Seq(), r.Seq()
	c.Clocks, c.Earlier = nil, nil
	for range r.UpTo(MaxClocks) {
		c.Clocks = append(c.Clocks, r.Reading())
	}
	for range r.UpTo(int(min(c.Round, MaxEarlier))) {
		c.Earlier = append(c.Earlier, Challenge(r.Uint64()))
	}
	return r.OK()
}
