package admin

import (
	"context"
	"math/rand/v2"
)

// These ops are about the upstream's named streams. The upstream has no control key, so
// the primary asks it, with the data key. An op is repeated, with one Job, until it is done.
const (
	OpNames      Op = "names"       // It returns the list, as JSON, from Offset on.
	OpDeleteName Op = "delete_name" // It deletes the name in Value, of the terminal in Setting.
)

// Names returns the JSON of the list of named streams.
func (c *Client) Names(ctx context.Context) (list []byte, _ error) {
	request := Request{Op: OpNames, Job: rand.Uint64()}
	for {
		request.Backlog.Offset = uint32(len(list))
		reply, err := c.repeatToPrimary(ctx, request)
		list = append(list, reply.Bytes...)
		if err != nil || !reply.More {
			return list, err
		}
	}
}

// DeleteName deletes a terminal's named stream.
func (c *Client) DeleteName(ctx context.Context, terminal, name string) error {
	_, err := c.repeatToPrimary(ctx, Request{Op: OpDeleteName, Job: rand.Uint64(), Setting: terminal, Value: name})
	return err
}
