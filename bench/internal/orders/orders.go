// Package orders is the load for a FIX venue, and the rival that sends it: a quickfixgo
// initiator that is connected straight to the venue. Each body of the load travels as a ClOrdID.
package orders

import (
	"encoding/hex"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/quickfixgo/quickfix"
	"github.com/quickfixgo/quickfix/store/file"

	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/fix"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/internal/test/venues"
)

const venuePort = 7400

// A Venue is a QuickFIX/C++ acceptor that is running.
type Venue struct {
	*lan.Process
	dir string
}

// StartVenue runs one on a host.
func StartVenue(t lan.T, h *lan.Host, port uint16) *Venue {
	dir := t.TempDir()
	acceptor, err := venues.CPP.Build(dir)
	rig.Must(t, err)
	p := h.Start(acceptor, strconv.Itoa(int(port)), "FIX.4.4", dir, "false")
	p.Await("listening", rig.Patience)
	return &Venue{p, dir}
}

// Orders returns those that it has run, with the time of each. Call it when no more are coming.
func (v *Venue) Orders(t lan.T) []venues.Order {
	orders, err := venues.Orders(v.dir)
	rig.Must(t, err)
	return orders
}

// Through turns a stream to the gateway into one that carries orders.
func Through(s load.Stream) load.Stream { return &viaGateway{stream: s} }

type viaGateway struct {
	stream  load.Stream
	orders  [][]byte
	replies [][]byte
}

func (g *viaGateway) Send(bodies [][]byte) error {
	for len(g.orders) < len(bodies) {
		g.orders = append(g.orders, nil)
	}
	for i, body := range bodies {
		g.orders[i] = append(hex.AppendEncode(append(g.orders[i][:0], "35=D|11="...), body), "|55=ACME|54=1|38=100|40=1"...)
	}
	return g.stream.Send(g.orders[:len(bodies)])
}

func (g *viaGateway) Recv() ([][]byte, error) {
	acks, err := g.stream.Recv()
	for len(g.replies) < len(acks) {
		g.replies = append(g.replies, nil)
	}
	for i := 0; i < len(acks) && err == nil; i++ {
		g.replies[i], err = hex.AppendDecode(g.replies[i][:0], fix.Get(acks[i], fix.ClOrdID))
	}
	return g.replies[:len(acks)], err
}

// StartDirect runs the venue alone. Its load process is the initiator, with one stream.
func StartDirect(t lan.T, l *lan.LAN) *rig.System {
	host := l.Host("upstream")
	return &rig.System{
		Servers: map[rig.Part][]*lan.Process{rig.Upstream: {StartVenue(t, host, venuePort).Process}},
		Terminal: func(p load.Plan) []string {
			return initiatorRole.Command(t, initiatorArgs{host.Addr.String(), t.TempDir(), p})
		},
	}
}

type initiatorArgs struct {
	Host, Store string
	Plan        load.Plan
}

// The file store is not synced, since the gateway does not wait for its disk either.
var initiatorRole = rig.NewRole("quickfixgo-initiator", func(a initiatorArgs) error {
	settings, err := quickfix.ParseSettings(strings.NewReader(fmt.Sprintf(
		"[SESSION]\nBeginString=FIX.4.4\nSenderCompID=GATEWAY\nTargetCompID=VENUE\nHeartBtInt=30\nResetOnLogon=Y\nReconnectInterval=1\n"+
			"SocketConnectHost=%s\nSocketConnectPort=%d\nFileStorePath=%s\nFileStoreSync=N\n", a.Host, venuePort, a.Store)))
	if err != nil {
		return err
	}
	d := &direct{loggedOn: make(chan quickfix.SessionID, 1), acks: make(chan []byte, 1<<16)}
	initiator, err := quickfix.NewInitiator(d, file.NewStoreFactory(settings), settings, quickfix.NewNullLogFactory())
	if err != nil {
		return err
	}
	if err := initiator.Start(); err != nil {
		return err
	}
	d.session = <-d.loggedOn
	return load.Run(load.Client{Open: func() (load.Stream, error) { return d, nil }, Ordered: true}, a.Plan, os.Stdin, os.Stdout)
})

type direct struct {
	session  quickfix.SessionID
	loggedOn chan quickfix.SessionID
	acks     chan []byte
	replies  [][]byte
}

func (d *direct) OnLogon(s quickfix.SessionID)                    { d.loggedOn <- s }
func (*direct) OnCreate(quickfix.SessionID)                       {}
func (*direct) OnLogout(quickfix.SessionID)                       {}
func (*direct) ToAdmin(*quickfix.Message, quickfix.SessionID)     {}
func (*direct) ToApp(*quickfix.Message, quickfix.SessionID) error { return nil }

func (*direct) FromAdmin(*quickfix.Message, quickfix.SessionID) quickfix.MessageRejectError {
	return nil
}

func (d *direct) FromApp(ack *quickfix.Message, _ quickfix.SessionID) quickfix.MessageRejectError {
	id, reject := ack.Body.GetString(11)
	body, _ := hex.DecodeString(id) // The load notices a wrong body.
	d.acks <- body
	return reject
}

func (d *direct) Send(bodies [][]byte) error {
	for _, body := range bodies {
		order := quickfix.NewMessage()
		order.Header.SetString(35, "D")
		order.Body.SetString(11, hex.EncodeToString(body)).SetString(55, "ACME").SetString(54, "1").SetString(38, "100").SetString(40, "1")
		if err := quickfix.SendToTarget(order, d.session); err != nil {
			return err
		}
	}
	return nil
}

func (d *direct) Recv() ([][]byte, error) {
	d.replies = append(d.replies[:0], <-d.acks)
	for range len(d.acks) {
		d.replies = append(d.replies, <-d.acks)
	}
	return d.replies, nil
}
