package receiver

import (
	"slices"
	"strconv"
	"testing"

	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/wire"
)

func issued(name string) wire.Terminal  { return wire.NewTerminal(name, 1) }
func dataKey(name string) wire.Terminal { return wire.NewTerminal(name, 0) }

func openedBy(m *Machine, t wire.Terminal) *Stream {
	id := t.Stream(machine.RandomID(m.env.Rand))
	m.onNotice(wire.KindOpen, &wire.Notice{StreamHeader: wire.StreamHeader{Stream: id}, Terminal: []byte(t.Name)})
	return m.streams.Get(id)
}

// serve takes a request through the machine. If the handler gets it, that replies with the key's scope.
func serve(m *Machine, s *Stream, q wire.Request) (answer []byte, handled bool) {
	s.requests.Append(q.AppendHead(nil), q.Body)
	m.store.changed(s)
	commit(m)
	d := new(Delivery)
	handled = m.Next(d)
	if handled {
		m.Answer(s, d.Seq, wire.Replied, []byte(d.Scope))
	}
	commit(m)
	return s.answers.Item(s.answers.Have()), handled
}

func claimAs(m *Machine, t wire.Terminal, name string) *Stream {
	s := openedBy(m, t)
	serve(m, s, wire.Request{Kind: wire.Claim, Body: []byte(name)})
	return s
}

// work claims a name and sends one request, whose number it returns.
func work(m *Machine, t wire.Terminal, name string) (*Stream, wire.Seq) {
	s := claimAs(m, t, name)
	serve(m, s, wire.Request{})
	return s, s.Number(2)
}

func TestANameBelongsToItsKey(t *testing.T) {
	m := journalled()
	for i, step := range []struct {
		by   wire.Terminal
		next wire.Seq
	}{
		{dataKey("standby"), 1}, {dataKey("desk"), 2}, // Holders of the data key share it.
		{issued("rival"), 1},                      // This is another name.
		{issued("desk"), 3},                       // The desk moves to its own key.
		{wire.NewTerminal("desk", 2), 4},          // It is issued a new one.
		{dataKey("standby"), 1},                   // The name has left the shared set.
		{dataKey("desk"), 5}, {issued("desk"), 6}, // The desk moves back, and forth again.
		{issued("rival"), 2}, {dataKey("other"), 2},
	} {
		if _, next := work(m, step.by, "orders"); next != step.next {
			t.Fatalf("step %d: %s goes on from %d, not %d", i, step.by.Name, next, step.next)
		}
	}
}

func TestEventsFollowANameToItsOwner(t *testing.T) {
	m := journalled()
	before, _ := work(m, dataKey("desk"), "fills")
	desk, _ := work(m, issued("desk"), "fills")
	other, _ := work(m, dataKey("other"), "fills")
	if err := m.Push(before, nil); err != nil || desk.pushed != 1 || other.pushed != 0 || desk.ending != Live {
		t.Fatalf("the desk got %d events and the other %d: %v", desk.pushed, other.pushed, err)
	}
}

func TestNotesBelongToTheirKey(t *testing.T) {
	m := journalled()
	for _, by := range []wire.Terminal{dataKey("cron"), issued("cron"), issued("rival")} {
		serve(m, claimAs(m, by, "batch"), wire.Request{Kind: wire.Finish, Body: []byte(by.Name)})
	}
	for by, want := range map[wire.Terminal]int{issued("cron"): 2, issued("rival"): 1, issued("third"): 0, dataKey("other"): 1} {
		if got := m.notesOf(openedBy(m, by), "batch"); len(got) != want {
			t.Errorf("%s finds the notes %q", by.Name, got)
		}
	}
}

func TestAnIdempotencyKeyBelongsToItsScope(t *testing.T) {
	m := journalled()
	for i, step := range []struct {
		by         wire.Terminal
		key, scope string
		runs       bool
	}{
		{dataKey("till"), "1", "", true}, {dataKey("other"), "1", "", false},
		{issued("rival"), "1", "rival", true}, {issued("rival"), "1", "rival", false},
		{issued("till"), "1", "", false}, // The retry straddles the till's move to its own key.
		{issued("till"), "2", "till", true}, {dataKey("till"), "2", "till", false},
		{dataKey("other"), "2", "", true},
	} {
		answer, ran := serve(m, openedBy(m, step.by), wire.Request{Once: true, Key: []byte(step.key)})
		if ran != step.runs || string(answer[1:]) != step.scope {
			t.Fatalf("step %d: the reply is from the scope %q, and it ran: %t", i, answer[1:], ran)
		}
	}
}

// A server that deduplicates knows the first attempt under the key as it was sent then.
func TestARetryKeepsTheScopeOfAnAttemptThatFreedItsKey(t *testing.T) {
	m, q := journalled(), wire.Request{Once: true, Key: []byte("1")}
	r, _ := m.describe(openedBy(m, dataKey("till")), 1, &q)
	m.keys.Free(0, m.keys.Start(0, r))
	if answer, ran := serve(m, openedBy(m, issued("till")), q); !ran || len(answer) > 1 {
		t.Fatalf("the retry has the scope %q, and it ran: %t", answer[1:], ran)
	}
}

func TestOnlyItsOwnerOrTheDataKeyListsAndDeletesAName(t *testing.T) {
	m := journalled()
	list := func(by wire.Terminal) (names []wire.NameID) {
		for after := (wire.NameID{}); ; after = names[len(names)-1] {
			answer, _ := serve(m, openedBy(m, by), wire.Request{Kind: wire.ListNames, Body: after.AppendTo(nil)})
			if len(answer) == 1 {
				return names
			}
			for r := wire.Read(answer[1:]); r.Len() > 0; {
				names = append(names, r.NameEntry().NameID)
			}
		}
	}
	deletes := func(by wire.Terminal, id wire.NameID) bool {
		answer, _ := serve(m, openedBy(m, by), wire.Request{Kind: wire.DeleteName, Body: id.AppendTo(nil)})
		return wire.KindOf(answer) == wire.Replied
	}
	for i := range 700 { // They take more than a page.
		s, _ := work(m, issued("desk"), "batch/"+strconv.Itoa(i))
		m.end(s, Closed)
	}
	work(m, issued("rival"), "batch/0")
	desks, rivals := wire.NameID{Terminal: "desk", Name: "batch/0"}, wire.NameID{Terminal: "rival", Name: "batch/0"}
	if all := list(dataKey("operator")); len(all) != 701 || !slices.Equal(list(issued("rival")), all[700:]) {
		t.Fatalf("the data key lists %d names, and the rival %v", len(all), list(issued("rival")))
	}
	if deletes(issued("rival"), desks) || deletes(issued("rival"), rivals) {
		t.Fatal("another's name, or one that is open, was deleted")
	}
	if !deletes(issued("desk"), desks) || !deletes(dataKey("operator"), wire.NameID{Terminal: "desk", Name: "batch/1"}) || m.names.Len() != 699 {
		t.Fatalf("%d names are left", m.names.Len())
	}
}

func TestClosingAStreamWhoseHandlerRunsFreesNoShare(t *testing.T) {
	m, opens := journalled(), 0
	for s := openedBy(m, issued("hog")); s != nil && opens <= m.streamLimit.Max; s = openedBy(m, issued("hog")) {
		send(m, s, wire.Run, nil)
		m.Next(new(Delivery))
		m.end(s, Closed)
		opens++
	}
	if opens >= m.streamLimit.Max || openedBy(m, issued("other")) == nil {
		t.Fatalf("after %d opens no room is left for another terminal", opens)
	}
}
