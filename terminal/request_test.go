package terminal_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/upstream"
)

func TestTheLargestHeadPassesBesideTheLargestBody(t *testing.T) {
	c := start(t, blocking(func(d *upstream.Delivery) ([]byte, error) {
		return fmt.Appendf(nil, "%s %s %d %d", d.Head.Method(), d.Head.Target(), len(d.Head), len(d.Body)), nil
	}))
	const first = "\x00http1 POST /refunds?charge=7\nX-Pad: "
	head := first + strings.Repeat("x", terminal.MaxHead-len(first)-2) + "\n\n"
	request := terminal.Request{Head: []byte(head), Body: make([]byte, terminal.MaxBody), Key: strings.Repeat("k", terminal.MaxKey), Once: true}
	reply, err := c.Do(bounded(t), request, nil)
	check(t, err)
	if want := "POST /refunds?charge=7 65536 1048576"; string(reply) != want {
		t.Errorf("the handler saw %q, want %q", reply, want)
	}
	reply, err = c.Call(bounded(t), nil, nil)
	if err != nil || string(reply) != "  0 0" {
		t.Errorf("with no head, the handler saw %q, %v", reply, err)
	}

	_, err = c.Do(bounded(t), terminal.Request{Head: []byte(head + "x")}, nil)
	wantError(t, err, "a head of 65537 bytes", terminal.ErrNotSent, terminal.ErrTooLarge)
	_, err = c.Do(bounded(t), terminal.Request{Head: []byte("POST /refunds")}, nil)
	wantError(t, err, "Head", terminal.ErrNotSent)
	_, err = c.Do(bounded(t), terminal.Request{Once: true}, nil)
	wantError(t, err, "needs a Key", terminal.ErrNotSent)
}
