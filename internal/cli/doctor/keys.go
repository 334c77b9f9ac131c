package doctor

import (
	"errors"
	"fmt"
	"os"

	"github.com/understudy-ha/understudy/internal/driver/wiretap"
	"github.com/understudy-ha/understudy/internal/keyring"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
)

// checkKeys reports whether any key can be used.
func (d *doctor) checkKeys() bool {
	asTerminal, err := d.UseKey(d.cfg)
	if err != nil {
		d.fail("terminal key", err)
		return false
	}
	issued, issuedErr := keyring.LoadTerminal(d.cfg.Keys.Terminal)
	if issuedErr == nil {
		d.say(OK, "terminal key", fmt.Sprintf("for %s, from data key %08x, closed to other users", issued.Name, issued.From), "")
	} else if !wiretap.NotOurs(issuedErr) {
		d.fail("terminal key", issuedErr)
	}
	if asTerminal {
		d.keys.Terminal = issued
		return true
	}
	var dataErr, controlErr error
	d.keys.Data, dataErr = keyring.Load("keys.data", d.cfg.Keys.Data)
	d.keys.Control, controlErr = keyring.Load("keys.control", d.cfg.Keys.Control)
	d.checkKey("data", d.keys.Data, dataErr, controlErr == nil || issuedErr == nil, "nodes and the upstream")
	d.checkKey("control", d.keys.Control, controlErr, dataErr == nil || issuedErr == nil, "nodes, arbiters and operators")
	if d.keys.Data.Shares(d.keys.Control) {
		d.say(Fault, "keys", "both files hold the same key, so whoever has the data key could command the cluster", "copy each file again from another host")
	}
	if dataErr != nil {
		d.keys.Terminal = issued
	}
	return dataErr == nil || controlErr == nil || issuedErr == nil
}

// checkIssuedKey reports what the nodes have told a holder of an issued key, and
// whether the survey can be trusted.
func (d *doctor) checkIssuedKey(s *survey) bool {
	if s.revoked {
		d.say(Fault, "terminal key", "it has been revoked", "issue another with `understudy keys issue`")
		return false
	}
	for _, p := range s.peers {
		// A quorum has no checks, since it answers by unicast alone.
		if d.keys.Terminal.Issued() && !d.cfg.IsQuorum() && p.from[wire.Responses] > nothing && !s.checkedBy[p.address] {
			d.say(Warning, p.title, "its unicast does not reach this host, so responses come by the group, which costs every terminal time",
				"let this host's firewall pass UDP from "+p.address.String())
		}
	}
	return true
}

func (d *doctor) checkKey(name string, ring seal.Keyring, err error, hasOther bool, users string) {
	check := name + " key"
	switch {
	case hasOther && errors.Is(err, os.ErrPermission):
		d.say(Skipped, check, "this user may not read it, so its groups are not checked", "run doctor as root to check them")
	case hasOther && wiretap.NotOurs(err):
		d.say(Skipped, check, "not on this host, so its groups are not checked; only "+users+" need it", "")
	case err != nil:
		d.fail(check, err)
	case len(ring.Accept) > 0:
		d.say(Warning, check, fmt.Sprintf("sends with %08x and also accepts %08x", ring.Send.ID(), ring.Accept[0].ID()),
			"finish the rotation; `understudy status` names the next step")
	default:
		d.say(OK, check, fmt.Sprintf("%08x, closed to other users", ring.Send.ID()), "")
	}
}
