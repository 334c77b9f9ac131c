package understudytest_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/understudy-ha/understudy/node"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/understudytest"
)

func Example() {
	check := func(r *node.Request) node.Verdict {
		if symbol, ok := r.Setting("banned"); ok && bytes.Contains(r.Body, []byte(symbol)) {
			return node.Reject("that symbol is banned")
		}
		return node.Pass()
	}
	// In a test, pass t in place of nil, and leave out Close.
	cluster := understudytest.Start(nil, understudytest.Options{Processor: check})
	defer cluster.Close()
	desk := cluster.Dial("desk-7")

	cluster.Set("app.banned", "ACME")
	cluster.KillPrimary()

	reply, err := desk.Call(context.Background(), []byte("buy 100 ZINC"), nil)
	fmt.Printf("%s, %v\n", reply, err)
	_, err = desk.Call(context.Background(), []byte("buy 100 ACME"), nil)
	fmt.Println("rejected:", errors.Is(err, terminal.ErrRejected))
	// Output:
	// buy 100 ZINC, <nil>
	// rejected: true
}
