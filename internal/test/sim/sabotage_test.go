package sim

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var sabotage = flag.Bool("sabotage", false, "break each rule on purpose, and expect the seeds to notice")

// An edit breaks one rule. The source on disk stays as it is.
type edit struct{ rule, file, old, new string }

var sabotages = []edit{
	{"a ticket is never issued twice", "internal/machine/receiver/machine.go",
		"wire.Ticket{Incarnation: env.Rand.Uint64()}", "wire.Ticket{}"},
	{"the upstream checks the ticket", "internal/machine/receiver/machine.go",
		"s == nil || s.header.Ticket != seg.Ticket", "s == nil"},
	{"a terminal speaks only for its own streams", "internal/wire/permit.go",
		" && h.Terminal.Owns(StreamID(b))", ""},
	{"a terminal sends only its own segments", "internal/wire/permit.go",
		"!t.Owns(f.segment.Stream)", "false"},
	{"a terminal sends only a terminal's records", "internal/wire/permit.go",
		"	default:\n		return false", "	default:\n		return true"},
	{"a terminal sends only to the nodes", "internal/wire/permit.go",
		"return a == Requests", "return true"},
	{"a terminal's key follows from its name", "internal/seal/terminal.go",
		"string(t.AppendTo(", "string(wire.Terminal{}.AppendTo("},
	{"a terminal cannot take another's address", "internal/wire/terminal.go",
		"t.AppendTo(append(buf[:0], s[:]...))", "append(buf[:0], s[:]...)"},
	{"a terminal's word that there was a quorum needs a voucher", "internal/machine/quorum/found.go",
		" && v == m.Vouch(v.Quorum)", ""},
	{"a terminal's presence has its own name", "internal/machine/presence/presence.go",
		"d.Role == wire.FromTerminal {", "false {"},
	{"a number waits for room in the window", "internal/machine/sender/stream.go",
		"unread+count <= s.window", "unread+count <= 1<<30"},
	{"a numbered request is never withdrawn", "internal/machine/sender/end.go",
		"e.Requests.Free(e.read.Outcomes)", "e.Requests.Free(min(e.read.Outcomes+1, e.Requests.Have()))"},
	{"fragments of two rewrites are not spliced", "queues/reassembly.go",
		" && s.digest == f.Digest", ""},
	{"a connector runs nothing before the roll call is answered", "internal/machine/receiver/deliver.go",
		" && s.challenge == 0", ""},
	{"a connector flags what may have run", "internal/machine/receiver/rollcall.go",
		"max(s.maybeRanThrough, call.Newest)", "s.maybeRanThrough"},
	{"a connector notices that another has taken a stream up", "internal/machine/receiver/rollcall.go",
		"seg.Round > s.round", "false"},
	{"a connector's rejection binds nobody", "internal/machine/receiver/connector.go",
		"!c.opts.PureRejections", "false"},
	{"what may have been sent is not sent again", "internal/machine/receiver/connector.go",
		"c.opts.JudgesRepeats || c.env.Config.Connector.Deduplicates", "true"},
	{"a repeat waits for the attempt that is running", "internal/machine/receiver/history.go",
		"use == idempotency.Running, ", ""},
	{"a stored reply is only for the same content", "internal/machine/idempotency/table.go",
		"rec.fingerprint != r.Fingerprint", "false"},
	{"a backup remembers the keys that it overhears", "internal/machine/embedded/embedded.go",
		"node.Relay.OnKeyed = m.overhear", ""},
	{"a new primary waits for the old one's facts", "internal/machine/embedded/succession.go",
		"epoch != 0 && m.node.Live(other)", "false"},
	{"a mark covers the call that was running", "internal/machine/receiver/transfer.go",
		"s.owned, s.started, s.maybeRanThrough}", "s.owned, s.answers.Base(), 0}"},
	{"a mark speaks only for the round before", "internal/machine/receiver/transfer.go",
		"m.last+1 == s.ownedSince", "true"},
	{"the round of an abandoned roll call is marked", "internal/machine/receiver/transfer.go",
		"c.abandonRollCall(s)", ""},
	{"an outcome's fact leaves no later than its reply", "internal/machine/embedded/embedded.go",
		"m.Facts.Hurry(now)", ""},
	{"a late mark narrows the marks after it", "internal/machine/receiver/marks.go",
		"min(m.before, earlier.through)", "m.before"},
	{"a primary that is stopping waits for a backup that is starting", "internal/machine/pair/command.go",
		"m.Primary() && m.backupMayCome()", "false"},
	{"a restarted peer is sent every fact", "internal/machine/facts/store.go",
		"s.peer, s.peerLost = peer, true", "s.peer = peer"},
	{"the journal knows the key of a request that may start", "internal/machine/receiver/journal.go",
		"	m.writeKeys(s, mayStart)\n", ""},
	{"a deadline is judged in the clock that it was given in", "internal/machine/clock/clock.go",
		"deadline.Clock != e.id", "false"},
	{"a request waits until the journal knows that it may start", "internal/machine/receiver/deliver.go",
		"s.started < s.mayStart", "s.started < s.requests.Have()"},
	{"an answer waits until it is durable", "internal/machine/receiver/journal.go",
		"s.link.Offer(g.answers)", "s.link.Offer(s.answers.Have())"},
	{"a name's doubt passes to its next stream", "internal/machine/receiver/names.go",
		"s.maybeRanThrough = 1 + max(old.maybeRanThrough, old.started) - old.started", ""},
	{"with a connector a halt delays", "internal/machine/relay/policy.go",
		"a.held = true", "a.reason = []byte(settings.HaltText)"},
	{"a limit of streams keeps a reserve", "internal/share/share.go",
		"Reserve: max(n/64, min(n/4, 256))", "Reserve: 0"},
	{"a backlog keeps a reserve", "internal/machine/quorum/shares.go",
		"share.Bytes(cfg.Quorum.BacklogBytes)", "&share.Limit{Max: cfg.Quorum.BacklogBytes}"},
	{"a FIX holder announces nothing beyond its window", "internal/machine/fix/session.go",
		"return m.proved + m.window", "return m.proved + 1<<20"},
	{"a FIX holder skips every number that may have been announced", "internal/machine/fix/handshake.go",
		"m.first = max(m.next+1, resumed+2*m.window)", "m.first = max(m.next+1, resumed+2*m.window)\n	if m.logon > 1 && resumed < m.logon {\n		m.first = resumed + 1\n	}"},
	{"a FIX holder fetches the reports that it lacks", "internal/machine/fix/handshake.go",
		"case have >= m.inboundLogon:", "case true:"},
	{"a FIX holder calls the roll once it has shut the other node out", "internal/machine/fix/handshake.go",
		"m.streams.CallRoll(m.now)", "for l := range m.byStream.All() {\n	m.onOwned(l.stream)\n}"},
	{"a FIX reply rests on the venue's own message", "internal/machine/fix/lanes.go",
		"if !m.replyFromLog(o) {\n\t\t\tm.await(o)", "if !m.replyFromLog(o) {\nm.reply(o, append([]byte(\"35=8\\x01\"), o.fields...))"},
	{"a FIX mark counts only if no slot after it is missing", "internal/machine/fix/lanes.go",
		"ok && known.below >= m.floor", "ok"},
	{"a FIX venue that crashed may have run the order in hand", "internal/machine/fix/handshake.go",
		"empty := m.resumed + 1", "empty := m.resumed"},
	{"a FIX order that may have been consumed is not sent again", "internal/machine/fix/order.go",
		"o.Seq <= o.lane.through || o.doubtful", "o.doubtful"},
	{"a FIX slot leaves before its order", "internal/machine/fix/machine.go",
		"m.node.Facts.Announce(m.now, fact)", "m.node.Facts.Record(m.now, fact)"},
	{"a pool counts a ring's index", "queues/ring.go",
		"r.pool.account.Add(-len(r.slots) * slotBytes)", ""},
	{"a ring forgets what it has dropped", "queues/reassembly.go",
		"r.ahead = r.ahead[:0]", ""},
	{"a path gives back the window of the flights that it drops", "queues/path.go",
		"p.flights, p.window.inFlight = container.FIFO[flight]{}, 0", "p.flights = container.FIFO[flight]{}"},
	{"a link waits for its turn only once", "queues/schedule.go",
		"if l.queued&bit == 0 {", "if true {"},
	{"a closed path has no timer", "queues/path.go",
		"p.closed = true\n	p.hop.timers.cancel(p)", "p.closed = true"},
	{"a closed link is asked about no more", "queues/link.go",
		"l.path.holders.remove(l)", ""},
	{"a terminal frees the answers that it acknowledges", "internal/machine/sender/end.go",
		"e.Answers.Free(acked.Answers())", ""},
	{"a node frees a request once it has the outcome", "internal/machine/relay/relay.go",
		"s.requests.Free(s.confirmed)", ""},
	{"an upstream queues a stream only once", "internal/machine/receiver/deliver.go",
		"s.isReady || !m.deliverable(s)", "!m.deliverable(s)"},
	{"the nodes notice another journal", "internal/machine/probe/journal.go",
		"case c.remembersAnother():", "case false:"},
	{"a journal is stored before it is relied on", "internal/machine/probe/journal.go",
		"c.id == 0 || c.recorded()", "true"},
	{"names and keys wait for the verdict on a journal", "internal/machine/receiver/identity.go",
		"m.verdict == wire.JournalAccepted {", "m.verdict != wire.JournalReplaced {"},
	{"a write outranks a fast clock", "internal/machine/settings/write.go",
		"max(s.clock+1, w.wall)", "w.wall"},
	{"a grant expires", "internal/machine/pair/role.go",
		"m.grantLeft < 0 && m.arbiter != nil", "false"},
	{"a heavier grant wins", "internal/machine/pair/role.go",
		" && g.Weight <= m.grant.Weight", ""},
	{"a grant answers a heartbeat", "internal/machine/arbitration/machine.go",
		"if !n.owed {", "if n.heartbeat.Challenge++; false {"},
	{"an offer that is not taken moves on", "internal/machine/arbitration/machine.go",
		"to != nil && m.offerAge > 2*m.Timeout()+2", "false"},
	{"a backup that hears a primary refuses an offer", "internal/machine/pair/role.go",
		"case m.quiet > m.Timeout():", "default:"},
	{"an entry counts as held only once it is synced", "internal/machine/quorum/consensus.go",
		"kind == pb.MsgAppResp && l.hard.memory &&", "kind == pb.MsgAppResp &&"},
	{"the vote of a node that may have lost entries does not count", "internal/machine/quorum/election.go",
		"vote.Context = []byte(recoveringGrant)", ""},
	{"a quorum flags what an upstream may have run", "internal/machine/quorum/keep.go",
		"q.Redelivered = q.Redelivered || seq <= s.maybeRanThrough", ""},
	{"a quorum commits a rejection before it tells of it", "internal/machine/quorum/state.go",
		"st.finish(s, s.settled)", ""},
	{"a hand-over that fails is kept", "internal/machine/quorum/keep.go",
		"case kind == wire.Replied, !s.handOver:", "case kind != wire.Unknown, !s.handOver:"},
	{"a failure is acknowledged only once its dead letter is committed", "internal/machine/quorum/leader.go",
		"case s.proposedLetters > 0:", "case false:"},
	{"a failure waits while the dead letters are full", "internal/machine/quorum/keep.go",
		"if !l.hasRoomFor(s) || len(l.draft) >= entryBytes {\n\t\treturn false", "if !l.hasRoomFor(s) {\n\t\treturn true"},
	{"a dead letter says that it may have run", "internal/machine/quorum/letters.go",
		" || k.failure == failureUnknown", ""},
	{"a quorum notices that it lacks the end of a term", "internal/machine/quorum/history.go",
		"p.Index < st.terms[i+1].Index", "true"},
	{"a quorum notices that it lacks a whole term", "internal/machine/quorum/history.go",
		"len(st.terms) == maxTerms && p.Term < st.terms[0].Term", "true"},
	{"a restored backlog waits for an operator", "internal/machine/quorum/upstream.go",
		"if l.m.state.holds(s.stream) {", "if false {"},
	{"a restored backlog is flagged", "internal/machine/quorum/history.go",
		"s.maybeRanThrough = max(s.maybeRanThrough, s.last)", ""},
	{"no quorum is founded while the upstream remembers one", "internal/machine/quorum/found.go",
		"case m.remembered.Term != 0:", "case false:"},
	{"no quorum is founded while a terminal remembers one", "internal/machine/quorum/found.go",
		"case m.terminalQuorum != 0:", "case false:"},
}

var serviceSabotages = []edit{
	{"a replica's snapshot waits until the log is synced", "internal/machine/quorum/image.go",
		" && m.log.synced.batch >= r.awaitBatch", ""},
	{"a log is kept from the replica's snapshot on", "internal/machine/quorum/image.go",
		"keptThrough() uint64 { return r.image.Index }", "keptThrough() uint64 { return r.last }"},
	{"a snapshot has the timers", "internal/machine/replica/snapshot.go",
		"return w.write(recordTimer, fields)", "return true"},
	{"a snapshot has the idempotency keys", "internal/machine/receiver/snapshot.go",
		"entry = append(entry[:1], fact...)", "entry = append(entry[:1], fact...)\nif len(entry) > 1 {\ncontinue\n}"},
	{"a paused turn goes on where it left off", "internal/machine/quorum/replay.go",
		"if r.entry != nil {", "if false {"},
	{"a service's streams end when the log may have lost its end", "internal/machine/quorum/state.go",
		"st.detachReaders()", ""},
	{"only a majority outvotes a node", "internal/machine/quorum/agreement.go",
		"case p.backedTo >= p.differsAt:", "default:"},
	{"a digest covers the outcomes", "internal/machine/receiver/replica.go",
		"xxhash.Sum64(s.answers.Item(seq)) + ", "xxhash.Sum64(nil) + "},
}

var connectorSabotages = []edit{
	{"a call waits until the leave to start is committed", "internal/machine/quorum/settle.go",
		"return seq <= s.sendLimit && s.startedIn() == t.term && t.replay.last >= s.boundAt", "return true"},
	{"a report counts only for the term that had the leave", "internal/machine/quorum/inherit.go",
		" || stream.startedIn() != r.term", ""},
	{"a new leader waits for the last one's report", "internal/machine/quorum/inherit.go",
		"case t.calls.mayReport():", "case false:"},
	{"the keys of inherited requests are surveyed", "internal/machine/quorum/inherit.go",
		"if q.Once && q.Kind == wire.Run {", "if false {"},
	{"a halt leaves the key of a request that may have run in doubt", "internal/machine/quorum/settle.go",
		"q.Kind != accepted.Kind && accepted.Once", "false && accepted.Once"},
	{"a key has one call at a time", "internal/machine/quorum/inherit.go",
		" || t.busyKeys[key] > 0", ""},
	{"a named stream that owes an outcome does not end", "internal/machine/quorum/dispatch.go",
		" && !s.owesOutcome()", ""},
	{"a claim waits for the calls of the name's holder", "internal/machine/quorum/settle.go",
		"return t.mayEnd(old.led)", "return true"},
	{"a hand-over waits while the server is down", "internal/machine/quorum/dispatch.go",
		" && (!s.handOver || t.m.upstream.Works())", ""},
	{"a node that stops keeps its reports", "internal/machine/quorum/stop.go",
		"if c.saved || c.caller.Running() {", "if true {"},
}

func TestSabotageIsNoticed(t *testing.T) {
	noticed(t, "^TestSeeds$", sabotages)
	noticed(t, "^TestService$", serviceSabotages)
	noticed(t, "^TestQuorumConnector$", connectorSabotages)
}

func noticed(t *testing.T, test string, edits []edit) {
	for _, s := range edits {
		t.Run(s.rule, func(t *testing.T) {
			path, err := filepath.Abs(filepath.Join("../../..", s.file))
			check(t, err)
			source, err := os.ReadFile(path)
			check(t, err)
			if n := strings.Count(string(source), s.old); n != 1 {
				t.Fatalf("%s has %q %d times; update the edit", s.file, s.old, n)
			}
			if !*sabotage {
				return // Each takes a build, so only the edits' fit is checked by default.
			}
			broken, overlay := filepath.Join(t.TempDir(), "broken.go"), filepath.Join(t.TempDir(), "overlay.json")
			replace, err := json.Marshal(map[string]map[string]string{"Replace": {path: broken}})
			check(t, err)
			check(t, os.WriteFile(broken, []byte(strings.Replace(string(source), s.old, s.new, 1)), 0o600))
			check(t, os.WriteFile(overlay, replace, 0o600))
			test := test
			if strings.Contains(s.file, "/fix/") {
				test = "^TestFIX$"
			}
			out, _ := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-run", test, ".", "-seeds", "20000").CombinedOutput()
			failure := regexp.MustCompile(`seed \d+, at .*`).Find(out)
			if failure == nil {
				t.Fatalf("no seed failed:\n%s", out)
			}
			t.Logf("%s", failure)
		})
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
