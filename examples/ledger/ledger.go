package main

import (
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/google/btree"

	"github.com/understudy-ha/understudy/service"
)

const (
	bank     = "bank"    // Only this terminal opens accounts.
	notices  = "notices" // An owner resumes the stream of this name, to hear of holds that expire.
	maxCents = 1e12      // It keeps the sums far from overflowing.
)

// An order is a request's body, in JSON. Each terminal pays from the account of its own name.
type order struct {
	Verb      string        // It is open, transfer, hold, capture or balance.
	To        string        `json:",omitempty"`
	Cents     int64         `json:",omitempty"`
	Overdraft int64         `json:",omitempty"` // An account that is opened may fall so far below zero.
	For       time.Duration `json:",omitempty"` // A hold lasts so long.
	Hold      uint64        `json:",omitempty"` // This is the one to capture.
}

// A receipt is a reply, or the notice that a hold has expired.
type receipt struct {
	Balance, Held int64
	Hold          uint64 `json:",omitempty"`
}

type account struct {
	Owner                    string
	Balance, Held, Overdraft int64
}

// A hold sets money aside, until it is captured or expires.
type hold struct {
	ID       uint64
	From, To string
	Cents    int64
}

// A ledger keeps plain values in trees that copy on write, which makes a snapshot cheap.
type ledger struct {
	accounts *btree.BTreeG[account]
	holds    *btree.BTreeG[hold]
	lastHold uint64
}

func newLedger() service.Service { return emptyLedger() }

func emptyLedger() *ledger {
	const degree = 32
	return &ledger{
		accounts: btree.NewG(degree, func(a, b account) bool { return a.Owner < b.Owner }),
		holds:    btree.NewG(degree, func(a, b hold) bool { return a.ID < b.ID }),
	}
}

// Apply makes every check before its first change, since an error promises that there was
// none. It needs no table of idempotency keys: a repeat never gets this far.
func (l *ledger) Apply(env service.Env, r *service.Request, buf []byte) ([]byte, error) {
	var o order
	if json.Unmarshal(r.Body, &o) != nil {
		// The decoder's words may change with Go's release, and every node must say the same.
		return nil, errors.New("not an order")
	}
	var id uint64
	var err error
	owner := r.Stream.Terminal
	switch o.Verb {
	case "open":
		err = l.open(owner, o)
	case "transfer":
		err = l.transfer(env, owner, o)
	case "hold":
		id, err = l.hold(env, owner, o)
	case "capture":
		err = l.capture(env, owner, o.Hold)
	case "balance":
	default:
		err = errors.New("no such verb")
	}
	if err != nil {
		return nil, err
	}
	return l.appendReceipt(buf, owner, id), nil
}

func (l *ledger) open(by string, o order) error {
	switch {
	case by != bank:
		return errors.New("only the bank opens accounts")
	case min(o.Cents, o.Overdraft) < 0 || max(o.Cents, o.Overdraft) > maxCents:
		return errors.New("not an amount")
	case l.accounts.Has(account{Owner: o.To}):
		return errors.New("the account is open already")
	}
	l.accounts.ReplaceOrInsert(account{Owner: o.To, Balance: o.Cents, Overdraft: o.Overdraft})
	return nil
}

func (l *ledger) transfer(env service.Env, from string, o order) error {
	if err := l.checkPayment(env, from, o); err != nil {
		return err
	}
	l.adjust(from, -o.Cents, 0)
	l.adjust(o.To, o.Cents, 0)
	return nil
}

func (l *ledger) hold(env service.Env, from string, o order) (id uint64, _ error) {
	if err := l.checkPayment(env, from, o); err != nil {
		return 0, err
	}
	l.lastHold++
	l.holds.ReplaceOrInsert(hold{l.lastHold, from, o.To, o.Cents})
	l.adjust(from, 0, o.Cents)
	env.SetTimer(timerKey(l.lastHold), env.Now().Add(o.For))
	return l.lastHold, nil
}

func (l *ledger) capture(env service.Env, by string, id uint64) error {
	h, ok := l.holds.Get(hold{ID: id})
	if !ok || by != h.From && by != h.To {
		return errors.New("no such hold")
	}
	env.CancelTimer(timerKey(id))
	l.holds.Delete(h)
	l.adjust(h.From, -h.Cents, -h.Cents)
	l.adjust(h.To, h.Cents, 0)
	return nil
}

// OnTimer releases a hold that has expired, and tells its owner.
func (l *ledger) OnTimer(env service.Env, key string) {
	id, _ := strconv.ParseUint(key, 10, 64)
	h, _ := l.holds.Delete(hold{ID: id})
	l.adjust(h.From, 0, -h.Cents)
	// The notice waits for an owner who is away. One who has never listened, or has left too
	// many unread, goes without.
	_ = env.Push(service.Stream{Terminal: h.From, Name: notices}, l.appendReceipt(nil, h.From, id))
}

func timerKey(hold uint64) string { return strconv.FormatUint(hold, 10) }

func (l *ledger) checkPayment(env service.Env, from string, o order) error {
	payer, ok := l.accounts.Get(account{Owner: from})
	switch {
	case !ok || !l.accounts.Has(account{Owner: o.To}):
		return errors.New("no such account")
	case o.Cents <= 0:
		return errors.New("not an amount")
	case o.Cents > largestPayment(env):
		return errors.New("over the largest payment")
	case o.Cents > payer.Balance-payer.Held+payer.Overdraft:
		return errors.New("over the account's limit")
	}
	return nil
}

// largestPayment obeys the setting app.max_cents. One that is no number stops all payments.
func largestPayment(env service.Env) int64 {
	value, ok := env.Setting("max_cents")
	if !ok {
		return maxCents
	}
	cents, _ := strconv.ParseInt(value, 10, 64)
	return cents
}

func (l *ledger) adjust(owner string, balance, held int64) {
	a, _ := l.accounts.Get(account{Owner: owner})
	a.Balance += balance
	a.Held += held
	l.accounts.ReplaceOrInsert(a)
}

func (l *ledger) appendReceipt(buf []byte, owner string, hold uint64) []byte {
	a, _ := l.accounts.Get(account{Owner: owner})
	text, _ := json.Marshal(receipt{a.Balance, a.Held, hold}) // Numbers always encode.
	return append(buf, text...)
}
