package main

import (
	"strconv"

	"github.com/understudy-ha/understudy/node"
)

// runNode is all there is to a node program of your own.
func runNode() { node.Main(node.Options{Processor: check}) }

// check holds the pre-trade checks that need no state.
func check(r *node.Request) node.Verdict {
	o, ok := parseOrder(r.Body)
	if !ok {
		return node.Reject("not an order")
	}
	if o.verb == cancel {
		return node.Pass().Exempt() // A desk can always get out, even in a halt.
	}
	setting, _ := r.Setting("max_quantity")
	most, err := strconv.Atoi(setting)
	if err != nil {
		return node.Reject("app.max_quantity is not set to a number")
	}
	if o.quantity > most || o.quantity < -most {
		return node.Reject("over the largest quantity")
	}
	return node.Pass()
}
