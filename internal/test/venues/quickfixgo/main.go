// Command quickfixgo is a stock quickfixgo acceptor: PORT VERSION DIRECTORY FILLS [memory]. The
// comment of package venues says what it does.
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/quickfixgo/quickfix"
	"github.com/quickfixgo/quickfix/store/file"
)

type venue struct {
	orders   *os.File
	fills    bool
	unfilled []string
}

func (*venue) OnCreate(quickfix.SessionID)                       {}
func (*venue) OnLogon(quickfix.SessionID)                        {}
func (*venue) OnLogout(quickfix.SessionID)                       {}
func (*venue) ToAdmin(*quickfix.Message, quickfix.SessionID)     {}
func (*venue) ToApp(*quickfix.Message, quickfix.SessionID) error { return nil }

func (*venue) FromAdmin(*quickfix.Message, quickfix.SessionID) quickfix.MessageRejectError {
	return nil
}

func (v *venue) FromApp(order *quickfix.Message, session quickfix.SessionID) quickfix.MessageRejectError {
	id, reject := order.Body.GetString(11)
	if reject != nil {
		return reject
	}
	_, err := fmt.Fprintln(v.orders, id, time.Now().UnixNano())
	must(err)
	report(session, id, "0", "0")
	if !v.fills {
		return nil
	}
	v.unfilled = append(v.unfilled, id)
	if len(v.unfilled) == 100 || strings.Contains(id, "last") {
		for _, id := range v.unfilled {
			report(session, id, "F", "2")
		}
		v.unfilled = nil
	}
	return nil
}

func report(session quickfix.SessionID, id, execType, status string) {
	m := quickfix.NewMessage()
	m.Header.SetString(35, "8")
	m.Body.SetString(11, id).SetString(37, "V-"+id).SetString(39, status).SetString(150, execType)
	must(quickfix.SendToTarget(m, session))
}

// A yielder is a log that lets the engine's writer run after each message. The engine spins
// until the writer is idle, so on a busy computer each report would wait for a time slice.
type yielder struct{ quickfix.Log }

func (yielder) OnOutgoing([]byte)                                           { runtime.Gosched() }
func (y yielder) Create() (quickfix.Log, error)                             { return y, nil }
func (y yielder) CreateSessionLog(quickfix.SessionID) (quickfix.Log, error) { return y, nil }

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	port, version, dir := os.Args[1], os.Args[2], os.Args[3]
	settings, err := quickfix.ParseSettings(strings.NewReader(fmt.Sprintf(
		"[DEFAULT]\nSocketAcceptPort=%s\nFileStorePath=%s/store\nFileStoreSync=N\n"+
			"[SESSION]\nBeginString=%s\nDefaultApplVerID=9\nSenderCompID=VENUE\nTargetCompID=GATEWAY\n", port, dir, version)))
	must(err)
	orders, err := os.OpenFile(filepath.Join(dir, "orders"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(err)
	store := file.NewStoreFactory(settings)
	if slices.Contains(os.Args[5:], "memory") {
		store = quickfix.NewMemoryStoreFactory() // The file store reads its whole index, a byte at a time, for each replay.
	}
	runtime.GOMAXPROCS(1) // The writer then runs on the thread that yields.
	silent, err := quickfix.NewNullLogFactory().Create()
	must(err)
	acceptor, err := quickfix.NewAcceptor(&venue{orders: orders, fills: os.Args[4] == "true"},
		store, settings, yielder{silent})
	must(err)
	must(acceptor.Start())
	log.Print("listening")
	select {}
}
