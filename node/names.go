package node

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/terminal"
)

const (
	// namesTerminal is the name under which a node asks the upstream for an operator.
	namesTerminal = "understudy names"
	namesTimeout  = 30 * time.Second
	maxNameJobs   = 4
)

// A nameJob is an operator's command on named streams. It runs off the loop, as a
// terminal with the data key, and the operator asks until it is done.
type nameJob struct {
	id   uint64
	done chan struct{}
	list []byte
	err  error
}

// nameJobs has the newest jobs last. The loop's lock guards it.
type nameJobs []*nameJob

func (jobs *nameJobs) command(cfg *config.Config, r *admin.Request) (reply admin.BacklogReply, _ error) {
	i := slices.IndexFunc(*jobs, func(j *nameJob) bool { return j.id == r.Job })
	switch {
	case i < 0 && r.Backlog.Offset > 0:
		return reply, errors.New("the primary no longer has the rest of the list: ask again")
	case i < 0:
		jobs.start(*cfg, *r)
		return reply, admin.ErrBusy
	case !(*jobs)[i].isDone():
		return reply, admin.ErrBusy
	}
	job := (*jobs)[i]
	rest := job.list[min(int(r.Backlog.Offset), len(job.list)):]
	reply.Bytes, reply.More = rest[:min(len(rest), pageBytes)], len(rest) > pageBytes
	return reply, job.err
}

// start does nothing while the oldest job, whose place it would take, still runs.
func (jobs *nameJobs) start(cfg config.Config, r admin.Request) {
	if len(*jobs) == maxNameJobs {
		if !(*jobs)[0].isDone() {
			return
		}
		*jobs = slices.Delete(*jobs, 0, 1)
	}
	job := &nameJob{id: r.Job, done: make(chan struct{})}
	*jobs = append(*jobs, job)
	go func() {
		defer close(job.done)
		job.list, job.err = askUpstream(&cfg, &r)
	}()
}

func (j *nameJob) isDone() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

func askUpstream(cfg *config.Config, r *admin.Request) ([]byte, error) {
	cfg.Keys.Terminal = "" // A terminal on this host may have left its key there.
	client, err := terminal.Dial(context.Background(), cfg, terminal.Options{Name: namesTerminal})
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), namesTimeout)
	defer cancel()
	if r.Op == admin.OpDeleteName {
		return nil, client.DeleteName(ctx, r.Setting, r.Value)
	}
	list, err := client.Names(ctx)
	if err != nil {
		return nil, err
	}
	return json.Marshal(list)
}
