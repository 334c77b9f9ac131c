package quorum

import (
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/machine/member"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// A message travels as items, each a byte of these flags and a chunk.
const (
	chunkFirst = 1 << iota
	chunkLast

	chunkBytes = 64 << 10
	// maxQueued bounds what waits for one peer. Raft repeats what is dropped.
	maxQueued = 2 * inFlightBytes
)

// A message that is not Raft's starts with one of these bytes.
const (
	messageAskImage = 0x80 + iota
	messageImagePart
	messageCall
)

// A peer is another node, and the channel that carries the log to and from it.
// Heartbeats and votes go as plain records, so that they never queue behind that.
type peer struct {
	heartbeat
	comparison
	thrift
	name    string
	sender  wire.Sender
	heardAt uint64 // We had applied the entries up to here when its heartbeat came.

	channel  *queues.Channel
	message  []byte   // It has the chunks so far, and is empty if the first was dropped.
	snapshot wire.Seq // This is the last item of a snapshot that is on its way.
	prompted bool     // It has answered a heartbeat since the last append.
}

func (p *peer) queuedBytes() int {
	_, bytes := p.channel.Queued()
	return bytes
}

type transport struct {
	peers   container.Table[string, peer]
	pool    *queues.Pool
	hop     *queues.Hop
	chunk   int
	encoded []byte
	offered bool // Something has been put on a channel in this turn.
}

// live returns the live node with the given id, or nil.
func (m *Machine) live(id uint64) *peer {
	for i := range m.peers.Len() {
		if p := m.peers.At(i); p.id == id && id != 0 && m.hears(p) {
			return p
		}
	}
	return nil
}

// heartbeatOf returns the last heartbeat of a live node, which may be this one, or nil.
func (m *Machine) heartbeatOf(id uint64) *heartbeat {
	if id == m.log.hard.id {
		return &m.beat
	}
	if p := m.live(id); p != nil {
		return &p.heartbeat
	}
	return nil
}

func (m *Machine) hears(p *peer) bool {
	heard := m.Peer(p.name)
	return heard != nil && heard.Up && heard.Sender == p.sender
}

func (m *Machine) onControl(from *member.Peer, kind wire.Kind, body []byte) {
	p := m.peers.Get(from.Name)
	var s heartbeat
	switch {
	case kind == wire.KindQuorumHeartbeat && s.decode(body):
		if p == nil {
			p = &peer{name: from.Name, channel: m.hop.NewChannel(m.pool)}
			m.peers.Add(p.name, p)
		}
		if p.sender != from.Sender {
			m.connect(p, from.Sender)
		}
		m.onHeartbeat(p, s)
		m.backend.onHeartbeat(p)
	case p == nil || p.sender != from.Sender:
	case kind == wire.KindRaft:
		m.unmarshal(p, body)
	case kind == wire.KindFrame:
		m.onChunks(p, body)
	}
}

// connect turns the channel to a new run of a peer.
func (m *Machine) connect(p *peer, sender wire.Sender) {
	if p.sender != (wire.Sender{}) {
		m.dropQueue(p)
	}
	p.sender, p.message, p.comparison = sender, nil, comparison{}
	p.channel.Connect(sender.Address())
}

func (m *Machine) dropQueue(p *peer) {
	p.channel.Drop()
	p.thrift = thrift{}
	m.followSnapshot(p)
	m.raft.ReportUnreachable(p.id)
}

// followSnapshot tells Raft when a snapshot has left the channel.
func (m *Machine) followSnapshot(p *peer) {
	if p.snapshot != 0 && p.snapshot <= p.channel.Done() {
		p.snapshot = 0
		m.raft.ReportSnapshot(p.id, raft.SnapshotFinish) // If it was dropped, the next append finds out.
	}
}

func (m *Machine) onChunks(p *peer, frame []byte) {
	skipped := p.channel.Receive(m.now, frame)
	if skipped {
		p.message = p.message[:0]
	}
	m.followSnapshot(p)
	p.channel.Read(m.now, func(item []byte) { m.onChunk(p, item) })
}

func (m *Machine) onChunk(p *peer, item []byte) {
	flags, chunk := item[0], item[1:]
	switch {
	case flags == chunkFirst|chunkLast:
		p.message = p.message[:0]
		m.unmarshal(p, chunk)
	case flags&chunkFirst != 0:
		p.message = append(p.message[:0], chunk...)
	case len(p.message) > 0:
		p.message = append(p.message, chunk...)
	}
	if flags&chunkLast != 0 && len(p.message) > 0 {
		m.unmarshal(p, p.message)
		p.message = p.message[:0]
	}
}

func (m *Machine) unmarshal(from *peer, data []byte) {
	if len(data) > 0 && data[0] >= messageAskImage && m.backend.onMessage(from, data) {
		return
	}
	if message, ok := decodeMessage(data); ok {
		m.onMessage(from, message)
	} else {
		m.counts.Malformed++
	}
}

// sendMessage sends a message, or drops it if its node is away or far behind.
func (m *Machine) sendMessage(message *pb.Message) {
	p, kind := m.live(message.GetTo()), message.GetType()
	linked := kind == pb.MsgApp || kind == pb.MsgAppResp || kind == pb.MsgSnap
	if p == nil || linked && p.queuedBytes() > maxQueued {
		m.raft.ReportUnreachable(message.GetTo())
		if kind == pb.MsgSnap {
			m.raft.ReportSnapshot(message.GetTo(), raft.SnapshotFailure)
		}
		return
	}
	if kind == pb.MsgApp {
		// News of a commit can wait for the next entry or heartbeat, which halves the messages.
		if len(message.Entries) == 0 && !p.prompted {
			return
		}
		p.prompted = false
		m.addLossNotice(message)
	}
	m.encoded = appendMessage(m.encoded[:0], message)
	if !linked {
		m.Out.Add(wire.Route{Audience: wire.Control, To: p.sender.Address()}, wire.KindRaft, m.encoded)
		return
	}
	if n := len(message.Entries); n > 0 {
		m.queueChunks(p, m.encoded)
		m.offerEntries(p, message.Entries[n-1].GetIndex(), len(m.encoded))
		return
	}
	m.queueMessage(p, m.encoded)
	if kind == pb.MsgSnap {
		p.snapshot = p.channel.Last()
	}
}

// queueMessage puts a message on a peer's channel.
func (m *Machine) queueMessage(p *peer, message []byte) {
	m.queueChunks(p, message)
	m.offer(p)
}

func (m *Machine) queueChunks(p *peer, message []byte) {
	flags, left := [...]byte{chunkFirst}, len(message)
	for chunk := range slices.Chunk(message, m.chunk) {
		left -= len(chunk)
		if left == 0 {
			flags[0] |= chunkLast
		}
		p.channel.Queue(flags[:], chunk)
		flags[0] = 0
	}
}

// sweepPeers frees what waits for nodes that are down.
func (m *Machine) sweepPeers() {
	for p := range m.peers.All() {
		if !m.hears(p) && p.queuedBytes() > 0 {
			m.dropQueue(p)
		}
	}
}
