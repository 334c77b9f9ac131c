package quorum

import (
	"net/netip"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A rosterEntry is one member's place. It is held by a journal, not by a name: a node
// that has lost its disk has lost its votes too, and must not pass for itself.
type rosterEntry struct {
	name    string
	address netip.AddrPort
	id      uint64 // It is zero until an invited node is heard.
	voter   bool
}

func (s rosterEntry) standing() report.Standing {
	switch {
	case s.voter:
		return report.Voter
	case s.id != 0:
		return report.Learner
	}
	return report.Invited
}

type roster []rosterEntry

func (r roster) named(name string) int {
	return slices.IndexFunc(r, func(s rosterEntry) bool { return s.name == name })
}

// withID returns the entry that id holds, or the zero entry.
func (r roster) withID(id uint64) rosterEntry {
	for _, s := range r {
		if s.id == id && id != 0 {
			return s
		}
	}
	return rosterEntry{}
}

func (r roster) conf() *pb.ConfState {
	conf := &pb.ConfState{AutoLeave: new(false)}
	for _, s := range r {
		if s.voter {
			conf.Voters = append(conf.Voters, s.id)
		} else if s.id != 0 {
			conf.Learners = append(conf.Learners, s.id)
		}
	}
	return conf
}

func (r roster) appendTo(b []byte) []byte {
	b = wire.AppendUvarint(b, len(r))
	for _, s := range r {
		b = wire.AppendAddrPort(wire.AppendBytes(b, s.name), s.address)
		b = wire.AppendBool(wire.AppendUvarint(b, s.id), s.voter)
	}
	return b
}

func readRoster(in *wire.Reader) (r roster) {
	for range in.UpTo(config.MaxNodes) {
		s := rosterEntry{name: string(in.Bytes(wire.MaxName)), address: in.AddrPort(), id: in.Uvarint(), voter: in.Bool()}
		if r.named(s.name) >= 0 {
			in.Fail()
		}
		r = append(r, s)
	}
	return r
}
