package node

import (
	"encoding/json"

	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/machine/member"
)

// pageBytes leaves room in a reply for its own JSON, and for base 64.
const pageBytes = member.MaxReply / 2

// backlogCommand carries out an operator's command on the backlog or the dead letters.
func (n *quorumNode) backlogCommand(op admin.Op, args admin.BacklogArgs) (reply admin.BacklogReply, err error) {
	m := n.machine
	switch op {
	case admin.OpBacklog:
		reply.Streams, err = m.Backlog(args.Request)
		reply.Streams, reply.More = firstPage(reply.Streams)
	case admin.OpDeadLetters:
		reply.Letters, err = m.DeadLetters(args.First, args.Last)
		reply.Letters, reply.More = firstPage(reply.Letters)
	case admin.OpRead:
		var item []byte
		item, err = m.Request(args.Request)
		item = item[min(int(args.Offset), len(item)):]
		reply.Bytes, reply.More = item[:min(len(item), pageBytes)], len(item) > pageBytes
	case admin.OpSetAside:
		reply.Number, err = m.SetAside(args.Request)
	case admin.OpRetry:
		err = m.Retry(args.First, args.Retries)
	case admin.OpDiscard:
		err = m.Discard(args.First, args.Last)
	default:
	}
	return reply, err
}

// firstPage returns as much of a list as fits in a reply.
func firstPage[T any](list []T) (page []T, more bool) {
	size := 0
	for i := range list {
		encoded, _ := json.Marshal(list[i]) // An error shows when the reply is encoded.
		size += len(encoded)
		if size > pageBytes {
			return list[:i], true
		}
	}
	return list, false
}
