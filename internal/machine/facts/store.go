package facts

import (
	"errors"
	"math"
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// JournalOptions describe a node's journal of facts. format.go has the format.
var JournalOptions = journal.Options{Format: "understudy facts", Version: 4}

const (
	// Past these bounds new facts are left out, and all facts are copied once the
	// peer or the disk has caught up. So neither can hold the node up or fill its memory.
	maxQueuedBytes   = 8 << 20
	maxQueuedItems   = queues.MaxWindow
	maxUnsyncedBytes = 32 << 20

	// leastCompacted is the smallest journal that is worth compacting.
	leastCompacted = 64 << 20
	// linger lets the facts of many requests share a datagram.
	linger = time.Millisecond
)

// A Store shares one node's facts with its disk and with the other node. The
// driver first restores it from its journal, and then submits Batch after each
// Advance in which it is Due, and reports what is Durable.
type Store struct {
	Batch journal.Batch

	sets Sets
	out  *wire.Outbox

	log      *Log
	unsynced container.FIFO[unsynced]
	backlog  int       // It sums the bytes in unsynced.
	diskLost bool      // The journal lacks facts that were left out.
	syncAt   mono.Time // A small batch waits until then.

	hop      *queues.Hop
	channel  *queues.Channel
	peer     wire.Sender // It is zero until the other node is first heard.
	peerLost bool        // The peer lacks facts that are not queued.
	copying  walk
	note     []byte
	noteDue  bool
	offerAt  mono.Time
}

type unsynced struct {
	batch journal.Number
	bytes int
}

// NewStore returns a store that sends through env.Out. Origin is the wall time at
// which the machine's clock was zero.
func NewStore(env machine.Env, origin time.Time, now mono.Time, sets ...Set) *Store {
	s := &Store{sets: sets, out: env.Out, hop: queues.NewHop(wire.Confirms, env.Rand, env.Out), offerAt: mono.Never}
	s.log = NewLog(&s.Batch, origin, now, sets...)
	s.hop.Keepalive = env.Keepalive()
	s.channel = s.hop.NewChannel(queues.NewPool(math.MaxInt / 4))
	return s
}

var errEntry = errors.New("the journal of facts has an entry that this release cannot read")

// Restore takes the journal's entries, before anything else.
func (s *Store) Restore(e journal.Entry) error {
	if !s.log.Restore(e.Data) {
		return errEntry
	}
	return nil
}

// Durable tells the store that its batches up to n are on disk.
func (s *Store) Durable(n journal.Number) {
	s.log.Durable(n)
	for s.unsynced.Len() > 0 && s.unsynced.At(0).batch <= n {
		s.backlog -= s.unsynced.Pop().bytes
	}
}

// Record writes a fact and sends it. It is a [Recorder].
func (s *Store) Record(now mono.Time, fact []byte) {
	s.write(now, fact)
	if items, bytes := s.channel.Queued(); items > maxQueuedItems || bytes > maxQueuedBytes {
		s.peerLost = true
	}
	if s.connected() && !s.peerLost {
		s.channel.Queue(nil, fact)
		s.offerAt = min(s.offerAt, now.Add(linger))
	}
}

// Announce is Record for a fact that the peer should have even if this process dies right
// after this turn. If the fact fits a record, a copy leaves at once, whatever is queued or
// the peer has yet to acknowledge. That copy may be lost like any datagram. The facts that
// linger leave with it, as far as the window allows.
func (s *Store) Announce(now mono.Time, fact []byte) {
	s.Record(now, fact)
	if s.connected() && len(fact) <= wire.MaxRecord {
		s.out.Add(wire.Route{Audience: wire.Confirms, To: s.peer.Address()}, wire.KindFact, fact)
		s.offerAt = now
	}
}

func (s *Store) merge(now mono.Time, fact []byte) {
	if news, _ := s.sets.merge(now, fact); news {
		s.write(now, fact)
	}
}

func (s *Store) write(now mono.Time, fact []byte) {
	if s.backlog > maxUnsyncedBytes {
		s.diskLost = true
		return
	}
	s.log.Add(now, fact)
	if n := s.unsynced.Len(); n == 0 || s.unsynced.At(n-1).batch != s.Batch.Number() {
		s.unsynced.Push(unsynced{batch: s.Batch.Number()})
	}
	s.unsynced.At(s.unsynced.Len() - 1).bytes += len(fact)
	s.backlog += len(fact)
}

func (s *Store) connected() bool { return s.peer != wire.Sender{} }

// Connect names the other node's process, and reports whether it is a new one. A
// new one may lack anything, so it is sent every fact.
func (s *Store) Connect(peer wire.Sender) bool {
	if peer == s.peer {
		return false
	}
	s.peer, s.peerLost = peer, true
	s.channel.Connect(peer.Address())
	return true
}

// Say sends the peer a note that follows every fact recorded so far, which is how
// the peer can know that it has them all. It replaces a note that has not gone yet.
func (s *Store) Say(note []byte) {
	s.note = append(append(s.note[:0], byte(kindNote)), note...)
	s.noteDue = true
}

// Unsay withdraws a note that has not gone yet.
func (s *Store) Unsay() { s.noteDue = false }

// Copied reports whether every fact that the peer lacks is at least queued for it.
func (s *Store) Copied() bool { return s.connected() && !s.peerLost && s.copying.ended() }

// Delivered reports whether the peer has read every fact and note.
func (s *Store) Delivered() bool {
	items, _ := s.channel.Queued()
	return items == 0 && !s.peerLost && s.copying.ended() && !s.noteDue
}

// Receive merges the facts in a datagram from the peer, and passes on its notes. It
// reports whether the datagram took the exchange forward.
func (s *Store) Receive(now mono.Time, d *wire.Datagram, onNote func(note []byte)) (progress bool) {
	if d.Sender != s.peer {
		return false
	}
	done := s.channel.Done()
	for kind, body, ok := d.Records.Next(); ok; kind, body, ok = d.Records.Next() {
		if kind == wire.KindFact {
			s.merge(now, body)
		}
		if kind != wire.KindFrame {
			continue
		}
		s.channel.Receive(now, body)
		s.channel.Read(now, func(item []byte) {
			progress = true
			if len(item) > 0 && Kind(item[0]) == kindNote {
				onNote(item[1:])
				return
			}
			s.merge(now, item)
		})
	}
	return progress || s.channel.Done() > done
}

// Advance sends and writes what it can, and returns when it must next be called.
func (s *Store) Advance(now mono.Time) mono.Time {
	// A busy node always has some backlog. A compaction under way must end first, or
	// a disk that keeps falling behind would never be rid of its old entries.
	caughtUp := s.backlog <= maxUnsyncedBytes/4 && s.log.copying.ended()
	if s.diskLost && caughtUp || s.log.Outgrown(0, leastCompacted) {
		s.diskLost = false
		s.log.Compact()
	}
	s.log.Advance(now)
	if !s.connected() {
		return mono.Never
	}
	next := s.copyToPeer(now)
	if s.noteDue && !s.peerLost && s.copying.ended() {
		s.noteDue, s.offerAt = false, now
		s.channel.Queue(nil, s.note)
	}
	if now >= s.offerAt {
		s.offerAt = mono.Never
		s.channel.Offer()
	}
	return min(next, s.offerAt, s.hop.Flush(now))
}

// copyToPeer queues old facts while the queue is short, which leaves room for new ones.
func (s *Store) copyToPeer(now mono.Time) (next mono.Time) {
	if items, bytes := s.channel.Queued(); items > maxQueuedItems/4 || bytes > maxQueuedBytes/4 {
		return mono.Never
	}
	if s.peerLost {
		s.peerLost, s.copying = false, walk{left: s.sets}
	}
	if s.copying.ended() {
		return mono.Never
	}
	s.copying.step(now, func(fact []byte) { s.channel.Queue(nil, fact) })
	s.offerAt = now
	return now
}
