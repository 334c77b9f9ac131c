package operations

import (
	"net"
	"strconv"
	"testing"

	"github.com/understudy-ha/understudy/internal/fixvenue"
)

func TestTheDashboardShowsTheFIXSession(t *testing.T) {
	var venue *fixvenue.Server
	var address string
	s := startLocalTo(t, func() string {
		listener, err := net.Listen("tcp4", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		venue, address = fixvenue.Serve(listener, fixvenue.New("VENUE", "GATEWAY")), listener.Addr().String()
		t.Cleanup(venue.Close)
		return "fix://" + address + "?sender=GATEWAY&target=VENUE"
	})
	b := s.browse(s.page)
	const isOpen = `text("#upstream-box.ok").includes("session open")`
	b.shows("fix", isOpen+` && text("#upstream-box").includes(`+strconv.Quote(address)+`)`)

	s.set("fix.logout", "true")
	b.awaits(`text("#upstream-box.down").includes("session closed") && text("#problems").includes("logged the session out")`)
	s.set("fix.logout", "false")
	b.awaits(isOpen)

	venue.Do((*fixvenue.Venue).Reset)
	b.awaits(`text("#upstream-box.down").includes("session stopped") && text("#problems").includes("new-period")`)
}
