package main

import (
	"context"
	"fmt"

	"github.com/understudy-ha/understudy/fix"
	"github.com/understudy-ha/understudy/fix/feed"
	"github.com/understudy-ha/understudy/terminal"
)

// A book is what the desk saves, all in one write. That the position goes with the
// fills is what makes each count once.
type book struct {
	Filled   int
	Position feed.Position
}

// sendOrders may well repeat some that the last run sent. The gateway knows their
// ClOrdIDs, and answers with the venue's first replies.
func sendOrders(ctx context.Context, client *terminal.Client, first, end int) error {
	var order, reply []byte
	for n := first; n < end; n++ {
		order = fix.AppendInt(fix.Append(order[:0], fix.MsgType, "D"), fix.ClOrdID, int64(n))
		order = fix.Append(fix.Append(order, fix.Symbol, "ACME"), fix.Side, "1")
		order = fix.Append(fix.AppendInt(order, fix.OrderQty, 100), fix.OrdType, "1")
		var err error
		reply, err = client.Call(ctx, order, reply)
		if err != nil {
			return fmt.Errorf("order %d: %w", n, err)
		}
	}
	return nil
}

// bookFills goes on from the saved book until it has so many fills.
func bookFills(ctx context.Context, client *terminal.Client, b book, until int, save func(book)) error {
	for reader := feed.NewReader(client, b.Position); b.Filled < until; {
		entry, err := reader.Next(ctx)
		if err != nil {
			return err
		}
		if string(fix.Get(entry.Message, fix.ExecType)) != "F" {
			continue
		}
		// This venue fills in order, so a fill that was missed or repeated would show here.
		if n, _ := fix.Int(fix.Get(entry.Message, fix.ClOrdID)); n != int64(b.Filled) {
			return fmt.Errorf("the fill of order %d came in place of %d", n, b.Filled)
		}
		b = book{b.Filled + 1, entry.Position}
		save(b)
	}
	return nil
}
