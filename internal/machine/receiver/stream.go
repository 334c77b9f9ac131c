package receiver

import (
	"time"

	"github.com/understudy-ha/understudy/internal/machine/idempotency"
	"github.com/understudy-ha/understudy/internal/machine/trace"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// staleBytes is how much of a stream's acknowledged answers a restart may bring back.
const staleBytes = 4 << 10

// Ending is why a stream is over.
type Ending int

// Endings.
const (
	Live     Ending = iota
	Closed          // Its terminal closed it.
	Expired         // Its terminal fell silent.
	Fenced          // A later stream claimed its name.
	resigned        // Its connector has lost the role.
)

// A Stream is the upstream's side of one stream.
//
// Always, while it is live:
//   - header.Acked.Outcomes <= requests.Base == early.Base <= started <= requests.Have.
//   - No request starts beyond mayStart, which is at most requests.Have.
//   - header.Acked.Answers == answers.Base <= mayConfirm <= answers.Have.
//   - running counts the requests that have started and have no outcome.
//   - isReady and isDirty say whether it is in the machine's queues.
type Stream struct {
	trail    trace.Trail
	header   wire.StreamHeader
	terminal string
	link     queues.Link
	entry    queues.Entry
	heard    time.Duration // It is measured by Machine.served.
	gotData  bool          // Data has come since the last sweep.
	ending   Ending
	reported bool // The driver has dealt with its end.
	use      wire.Use
	pushed   uint64 // It counts the events, with those of its name's earlier streams.

	requests queues.Ring // Each is freed when its outcome joins the answers.
	early    queues.Ring // These outcomes wait for an earlier one, under their request's number.
	answers  queues.Ring // It holds outcomes and events until they are acknowledged.
	started  wire.Seq
	running  int // So many requests have started and have no answer.
	isReady  bool

	owner string // It is the terminal's name if that has an issued key, and otherwise empty.
	load  *load

	isParked bool
	attempts map[wire.Seq]idempotency.Attempt // They belong to the running requests that have keys.
	adoption
	// These say what the journal allows and holds.
	opener               wire.Address // This address awaits the ticket.
	mayStart, mayConfirm wire.Seq
	maybeRanThrough      wire.Seq // Requests up to here may have run: before a crash, or at another node.
	written              wire.Seq // The answers up to here are in an entry.
	keysWritten          wire.Seq // The journal has the keys of the requests up to here.
	freed                int      // So many bytes of answers have been acknowledged since the last entry.
	charged              int      // A replica has charged its terminal for so many bytes of answers.
	isDirty              bool

	key       *nameKey // It is nil until the stream has claimed a name.
	first     wire.Seq // This is the name's number for the request after the claim.
	lastKey   []byte   // It belongs to a named stream's last request with an outcome.
	successor *Stream  // It waits for the name.
}

// ID returns the stream's id.
func (s *Stream) ID() wire.StreamID { return s.header.Stream }

// Ticket returns the ticket under which the stream runs.
func (s *Stream) Ticket() wire.Ticket { return s.header.Ticket }

// Terminal returns the name of the stream's terminal.
func (s *Stream) Terminal() string { return s.terminal }

// Ending returns why the stream is over, or Live.
func (s *Stream) Ending() Ending { return s.ending }

func (m *Machine) open(header wire.StreamHeader, terminal string) *Stream {
	s := m.newStream(header, terminal)
	m.streams.Add(header.Stream, s)
	s.load.streams.Add(1)
	return s
}

func (m *Machine) newStream(header wire.StreamHeader, terminal string) *Stream {
	load := m.loadOf(terminal)
	s := &Stream{
		owner: ownerOf(terminal, header.Stream), load: load,
		header: header, terminal: terminal, heard: m.served, started: header.Acked.Outcomes,
	}
	s.requests.Init(load.requests, header.Acked.Outcomes)
	s.early.Init(load.answers, header.Acked.Outcomes)
	s.answers.Init(load.answers, header.Acked.Answers())
	s.link.Init(m.path, &s.header, wire.Origin{}, &s.requests, &s.answers)
	s.mayConfirm, s.tenure = s.answers.Base(), m.tenure
	return s
}

// acknowledge reports false if the terminal holds answers that we never sent.
func (m *Machine) acknowledge(s *Stream, acked wire.Acked) bool {
	if acked.Answers() > s.mayConfirm {
		return false
	}
	if acked.Answers() > s.header.Acked.Answers() {
		s.header.Acked = acked
		held := s.answers.Bytes()
		s.answers.Free(acked.Answers())
		s.link.Freed()
		// Journal the acknowledgement, so that the name's next holder is not sent these
		// answers again, and a restart does not fill the memory with them.
		s.freed += held - s.answers.Bytes()
		if s.key != nil || s.freed > staleBytes {
			m.store.changed(s)
		}
	}
	return true
}

func (m *Machine) end(s *Stream, why Ending) {
	s.ending = why
	s.link.Close()
	s.entry.Leave()
	s.rollCall.End()
	m.streams.Remove(s.header.Stream)
	m.store.changed(s)
	m.retire(s)
}

// retire frees an ended stream once no handler holds its requests. A name's
// answers stay for the next stream that claims it.
func (m *Machine) retire(s *Stream) {
	if s.running > 0 {
		return
	}
	m.authority.retiring(s)
	s.load.streams.Add(-1)
	s.requests.Release()
	s.early.Release()
	m.announceEnd(s)
	if s.successor != nil {
		m.inherit(s.successor, s.key.name, s)
	} else if !m.holdsName(s) {
		s.answers.Release()
	}
}
