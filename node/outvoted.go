package node

import (
	"errors"
	"fmt"
	"slices"

	"github.com/understudy-ha/understudy/internal/driver/daemon"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/machine/quorum"
)

// outvotedFile is an empty file among a node's snapshots, which says that they cannot be
// trusted. A node that started from them could be elected, or lend them to another, before
// it was outvoted again. The cure is to delete them, and the file goes with them.
const outvotedFile = "outvoted"

// markOutvoted keeps the node from starting again, and returns the error to stop with.
func markOutvoted(snapshots journal.Dir, verdict error) error {
	file, err := snapshots.Create(outvotedFile)
	if err == nil {
		err = errors.Join(file.Close(), snapshots.Sync())
	}
	if err != nil {
		verdict = fmt.Errorf("%w. Do not start it before that, since it could not record this: %w", verdict, err)
	}
	return daemon.Permanent{Err: verdict}
}

func refuseIfOutvoted(snapshots journal.Dir) error {
	names, err := snapshots.List()
	if err != nil || !slices.Contains(names, outvotedFile) {
		return err
	}
	return daemon.Permanent{Err: fmt.Errorf("%w: when it last ran, its outcomes differed from the majority's. "+
		"Mend the service or the host, delete the directory %s, and start it again", quorum.ErrOutvoted, snapshots.Path())}
}
