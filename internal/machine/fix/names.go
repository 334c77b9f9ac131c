package fix

import (
	"bytes"
	"cmp"
	"fmt"
	"hash/maphash"
	"strconv"
	"strings"

	"github.com/understudy-ha/understudy/config"
	tag "github.com/understudy-ha/understudy/fix"
	"github.com/understudy-ha/understudy/internal/fixwire"
)

// idSeparator ends a terminal's prefix in a ClOrdID. No prefix can hold it.
const idSeparator = ':'

// An ownerID stands for the prefix of the terminal whose feed has a message.
type ownerID uint64

// No prefix has these.
const (
	nobody     ownerID = iota
	unreadable         // Its message may be anybody's, so every feed shows a gap.
	everybody
)

// names says whose orders and reports are whose.
type names struct {
	shared  bool
	aliases map[string]string // They are listed by terminal.
	taken   map[string]string // These are the terminals, listed by alias.
	house   ownerID
	seed    maphash.Seed
}

func newNames(cfg *config.FIX) *names {
	n := &names{shared: cfg.SharedFeed, aliases: map[string]string{}, taken: map[string]string{}, seed: maphash.MakeSeed()}
	for _, pair := range cfg.Aliases {
		i := strings.LastIndexByte(pair, '=')
		n.aliases[pair[:i]], n.taken[pair[i+1:]] = pair[i+1:], pair[:i]
	}
	prefix, _ := n.prefix(cfg.House) // The file's check has seen to it.
	n.house = n.owner([]byte(prefix))
	return n
}

// prefix returns what goes before a terminal's ids on the wire.
func (n *names) prefix(terminal string) (string, error) {
	switch alias, ok := n.aliases[terminal]; {
	case n.shared:
		return "", nil
	case ok:
		return alias + string(idSeparator), nil
	case n.taken[terminal] != "":
		return "", fmt.Errorf("the terminal's name %q is another's alias in fix.aliases", terminal)
	case !config.IsFIXPrefix(terminal):
		return "", fmt.Errorf("the terminal's name %q cannot go before a ClOrdID: use letters, digits, '.', '_' and '-', or list it in fix.aliases", terminal)
	}
	return terminal + string(idSeparator), nil
}

func (n *names) owner(prefix []byte) ownerID {
	if n.shared {
		return everybody
	}
	return max(ownerID(maphash.Bytes(n.seed, prefix)), everybody+1)
}

// prefixOf returns the prefix of the terminal that a message names, or nil. The venue's
// own ids can hold the separator too.
func (n *names) prefixOf(m *fixwire.Message) []byte {
	for _, id := range [...][]byte{m.ClOrdID, m.OrigClOrdID, m.RefID} {
		if i := bytes.IndexByte(id, idSeparator); i > 0 && !n.shared && config.IsFIXPrefix(string(id[:i])) {
			return id[:i+1]
		}
	}
	return nil
}

// ownerOf goes by the message alone, so that both nodes agree.
func (n *names) ownerOf(m *fixwire.Message) ownerID {
	switch prefix := n.prefixOf(m); {
	case fixwire.IsAdministrative(m.Type) && !m.Is(fixwire.Reject):
		return nobody
	case m.Malformed:
		return unreadable
	case prefix != nil:
		return n.owner(prefix)
	case m.Is(fixwire.News):
		return everybody
	}
	return n.house
}

// appendForTerminal adds a message of the venue's as a terminal sees it: without the
// session's fields or its prefix, and split by "|" unless a value holds that or an SOH.
// A replay looks the same as the original.
func appendForTerminal(b, message []byte, prefix string) []byte {
	start, fields := len(b), 0
	for s := tag.Scan(message); s.Next(); {
		if fixwire.IsSession(s.Tag) && s.Tag != fixwire.PossResend {
			continue
		}
		value := s.Value
		isID := s.Tag == tag.ClOrdID || s.Tag == tag.OrigClOrdID || s.Tag == fixwire.BusinessRejectRefID
		if isID && len(value) > len(prefix) && string(value[:len(prefix)]) == prefix {
			value = value[len(prefix):]
		}
		b = append(append(append(strconv.AppendInt(b, int64(s.Tag), 10), '='), value...), tag.SOH)
		fields++
	}
	shown := b[start:]
	if bytes.IndexByte(shown, '|') >= 0 || bytes.Count(shown, []byte{tag.SOH}) != fields {
		return b
	}
	for i, c := range shown {
		if c == tag.SOH {
			shown[i] = '|'
		}
	}
	return b[:len(b)-1]
}

// terminalOf undoes prefix.
func (n *names) terminalOf(prefix []byte) string {
	name := strings.TrimSuffix(string(prefix), string(idSeparator))
	return cmp.Or(n.taken[name], name)
}
