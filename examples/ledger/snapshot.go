package main

import (
	"cmp"
	"encoding/gob"
	"fmt"
	"io"

	"github.com/google/btree"

	"github.com/understudy-ha/understudy/service"
)

const snapshotVersion = 1

// A header begins a snapshot. The accounts follow it, and then the holds. The node keeps the timers.
type header struct {
	Version, Accounts, Holds int
	LastHold                 uint64
}

// Snapshot takes no time, however large the ledger is: a clone shares its tree's memory,
// and later changes copy only what they touch.
func (l *ledger) Snapshot() io.WriterTo {
	accounts, holds := l.accounts.Clone(), l.holds.Clone()
	h := header{snapshotVersion, accounts.Len(), holds.Len(), l.lastHold}
	return service.WriteFunc(func(w io.Writer) error { // This runs beside Apply, so it must not use l.
		e := gob.NewEncoder(w)
		return cmp.Or(e.Encode(h), writeTree(e, accounts), writeTree(e, holds))
	})
}

// Restore must go on reading each version that a node may still have on its disk.
func (l *ledger) Restore(r io.Reader) error {
	var h header
	d := gob.NewDecoder(r)
	if err := d.Decode(&h); err != nil {
		return err
	}
	if h.Version != snapshotVersion {
		return fmt.Errorf("this release cannot read version %d of the ledger", h.Version)
	}
	*l = *emptyLedger()
	l.lastHold = h.LastHold
	return cmp.Or(readTree(d, l.accounts, h.Accounts), readTree(d, l.holds, h.Holds))
}

func writeTree[T account | hold](e *gob.Encoder, tree *btree.BTreeG[T]) (err error) {
	tree.Ascend(func(item T) bool {
		err = e.Encode(item)
		return err == nil
	})
	return err
}

func readTree[T account | hold](d *gob.Decoder, tree *btree.BTreeG[T], count int) error {
	for range count {
		var item T
		if err := d.Decode(&item); err != nil {
			return err
		}
		tree.ReplaceOrInsert(item)
	}
	return nil
}
