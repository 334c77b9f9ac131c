package quorum

import (
	"fmt"
	"slices"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
)

// keptDigests is how far back a node can check another's digest. One that is further
// behind makes the check itself, once it has caught up with what it heard.
const keptDigests = 1 << 13

// agreement compares the replicas. A digest sums up every outcome so far, so two that
// differ after one entry differ after all later ones.
type agreement struct {
	digests [keptDigests]receiver.Digest // An entry's is at its index, modulo the length.
	oldest  uint64
	// agreedThrough is the last entry after which a majority is known to have had our digest.
	agreedThrough uint64
}

// A comparison is how one run of a peer stands with this node.
type comparison struct {
	// The peer had this digest after this entry, which we have yet to check.
	claimedAt uint64
	claimed   receiver.Digest
	backedTo  uint64 // It knew then that a majority agreed with it up to here.

	agreesAt  uint64
	differsAt uint64 // It is zero unless the last check failed.
}

func (r *replay) restartAgreement() {
	r.oldest, r.agreedThrough = r.last, 0
	r.noteDigest()
	for p := range r.m.peers.All() {
		p.comparison = comparison{}
	}
}

func (r *replay) noteDigest() {
	r.digests[r.last%keptDigests] = r.replica.Digest()
	r.oldest = max(r.oldest, max(r.last, keptDigests)-keptDigests+1)
}

func (r *replay) digestAt(index uint64) receiver.Digest { return r.digests[index%keptDigests] }

// noteClaim keeps a claim that is ahead of us, or we might chase the newest for ever.
func (r *replay) noteClaim(p *peer) {
	r.checkClaim(p)
	if p.claimedAt == 0 && p.incarnation == r.m.state.incarnation {
		p.claimedAt, p.claimed, p.backedTo = p.applied, p.replica.digest, p.replica.agreedThrough
	}
}

func (r *replay) checkClaim(p *peer) {
	switch at := p.claimedAt; {
	case r.replica == nil || at > r.last:
		return
	case at < r.oldest:
	case p.claimed == r.digestAt(at):
		p.agreesAt = max(p.agreesAt, at)
		if at >= p.differsAt { // It has taken another's snapshot.
			p.differsAt = 0
		}
	case p.differsAt == 0:
		p.differsAt = at
	case p.backedTo >= p.differsAt:
		r.stopOutvoted(p)
	}
	p.claimedAt = 0
}

func (r *replay) compareDigests() {
	m := r.m
	agreed := make([]uint64, 0, config.MaxNodes)
	for _, s := range m.state.roster {
		var at uint64
		if p := m.live(s.id); p != nil {
			r.checkClaim(p)
			at = p.agreesAt
		}
		if s.id == m.log.hard.id {
			at = r.last
		}
		if s.voter {
			agreed = append(agreed, at)
		}
	}
	if len(agreed) > 0 {
		slices.Sort(agreed)
		r.agreedThrough = max(r.agreedThrough, agreed[(len(agreed)-1)/2])
	}
}

func (r *replay) stopOutvoted(by *peer) {
	r.m.err = fmt.Errorf("%w: by entry %d its outcomes differ from those of %s, with which a majority agrees. "+
		"The service is not deterministic, or this host runs another release of it, or is faulty. Mend that, "+
		"delete the directory %q in this node's state, and start it: it will copy the others' state", ErrOutvoted, by.differsAt, by.name, SnapshotDir)
}

// differsFrom lists the live nodes whose outcomes are not ours.
func (r *replay) differsFrom() (names []string) {
	for _, s := range r.m.state.roster {
		if p := r.m.live(s.id); p != nil && p.differsAt != 0 {
			names = append(names, s.name)
		}
	}
	return names
}
