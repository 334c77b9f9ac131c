package main

import (
	"bytes"
	"fmt"
	"strconv"
)

// An order travels as text, such as "market 17 -100".
type order struct {
	verb     verb
	id       int
	quantity int // It is below zero to sell. A cancel has none.
}

type verb string

const (
	market verb = "market" // Such an order is filled soon.
	limit  verb = "limit"  // Such an order rests until it is cancelled.
	cancel verb = "cancel"
)

func (o order) encode() []byte { return fmt.Appendf(nil, "%s %d %d", o.verb, o.id, o.quantity) }

func parseOrder(body []byte) (o order, ok bool) {
	word, rest, _ := bytes.Cut(body, []byte(" "))
	id, quantity, _ := bytes.Cut(rest, []byte(" "))
	for _, v := range []verb{market, limit, cancel} {
		if string(word) == string(v) {
			o.verb = v
		}
	}
	var idErr, quantityErr error
	o.id, idErr = strconv.Atoi(string(id))
	o.quantity, quantityErr = strconv.Atoi(string(quantity))
	return o, o.verb != "" && idErr == nil && quantityErr == nil
}
